package gate

import (
	"context"
	"encoding/json"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// control answers the methods of package gateapi.
func (g *Gate) control(method string, stream grpc.ServerStream) error {
	var request []byte
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	answer := []byte("{}")
	if len(request) == 0 { // as in protobuf, that is the zero value
		request = answer
	}
	var err error
	switch method {
	case gateapi.MethodStatus:
		var wanted gateapi.StatusRequest
		if err = json.Unmarshal(request, &wanted); err == nil {
			answer, err = json.Marshal(g.status(wanted))
		}
	case gateapi.MethodSetPods:
		var pods gateapi.Pods
		if err = json.Unmarshal(request, &pods); err == nil {
			g.queue.SetPods(pods)
		}
	case gateapi.MethodHide:
		var change gateapi.Hide
		if err = json.Unmarshal(request, &change); err == nil {
			err = g.hidden.change(change)
		}
	case gateapi.MethodKeep:
		var keep gateapi.Keep
		if err = json.Unmarshal(request, &keep); err == nil {
			err = g.keep(stream.Context(), keep)
		}
	}
	if err != nil {
		return err
	}
	return stream.SendMsg(&answer)
}

func (g *Gate) status(wanted gateapi.StatusRequest) gateapi.Status {
	executable, _ := os.Executable() // empty if unknown
	s := gateapi.Status{
		Version:    g.options.Version,
		Executable: executable,
		PID:        os.Getpid(),
		Started:    g.started,
		Upstream:   g.upstream.Load().socket,
		Limits:     g.queue.Limits(),
		Kubelet:    g.kubelet.latest(),
		Pulls:      g.queue.Pulls(),
		Kept:       len(g.pins.current()),
		CanHide:    g.hidden.dir != "",
		Hidden:     g.hidden.list(),
		Totals:     g.queue.Totals(),
	}
	if wanted.Asked {
		s.Asked = g.asked.list()
		for _, image := range g.pulled.list() {
			image.Pulled = true
			s.Asked = append(s.Asked, image)
		}
	}
	if message := g.settingsError.Load(); message != nil {
		s.SettingsError = *message
	}
	return s
}

func (g *Gate) keep(ctx context.Context, keep gateapi.Keep) error {
	if len(keep.IDs) == 0 { // lifting pins must not depend on the runtime
		g.pins.set(keep, "")
		return nil
	}
	info, err := runtimeapi.NewImageServiceClient(g.upstream.Load().ready(ctx)).ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return err
	}
	if len(info.GetImageFilesystems()) == 0 {
		return status.Error(codes.FailedPrecondition, "the runtime names no image filesystem, so disk pressure cannot be seen and nothing is pinned")
	}
	g.pins.set(keep, info.GetImageFilesystems()[0].GetFsId().GetMountpoint())
	return nil
}
