package gate

import (
	"bytes"
	"context"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/queue"
	"stowage.dev/stowage/internal/notify"
)

// reconnectWait bounds how long a call waits to learn whether the runtime is back.
const reconnectWait = 250 * time.Millisecond

// upstream is the image service behind the gate.
type upstream struct {
	socket string
	conn   *grpc.ClientConn
	name   atomic.Pointer[string]
}

func dialUpstream(endpoint string) (*upstream, error) {
	conn, err := gateapi.Dial(endpoint, grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes))
	return &upstream{socket: gateapi.SocketPath(endpoint), conn: conn}, err
}

// ready retries a failed connection now. A starting kubelet exits if its first
// call fails, which must not happen only because the gate's back-off has not ended.
func (u *upstream) ready(ctx context.Context) *grpc.ClientConn {
	if u.conn.GetState() == connectivity.TransientFailure {
		u.conn.ResetConnectBackoff()
		ctx, cancel := context.WithTimeout(ctx, reconnectWait)
		defer cancel()
		u.conn.WaitForStateChange(ctx, connectivity.TransientFailure)
	}
	return u.conn
}

// runtimeName returns "" for an upstream that serves only images, or that cannot be reached.
func (u *upstream) runtimeName(ctx context.Context) string {
	if name := u.name.Load(); name != nil {
		return *name
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	version, err := runtimeapi.NewRuntimeServiceClient(u.ready(ctx)).Version(ctx, &runtimeapi.VersionRequest{})
	if err == nil || status.Code(err) == codes.Unimplemented {
		u.name.Store(new(version.GetRuntimeName()))
	}
	return version.GetRuntimeName()
}

// followKubelet moves to the runtime that a connecting kubelet is set up for. Without
// the gate, its images would follow a change of runtime; on the old socket it could not start.
func (g *Gate) followKubelet(own string) {
	if g.options.KubeletUpstream == nil {
		return
	}
	socket := gateapi.SocketPath(g.options.KubeletUpstream())
	if _, err := os.Stat(socket); err != nil || sameFile(socket, own) || sameFile(socket, g.upstream.Load().socket) {
		return
	}
	next, err := dialUpstream(socket)
	if err != nil {
		g.options.Log.Error("cannot follow the kubelet to its image service", "error", err)
		return
	}
	g.options.Log.Info("following the kubelet to its image service", "upstream", socket)
	_ = g.upstream.Swap(next).conn.Close() // fails only when closed already
}

const containerd = "containerd"

// listDownloads is containerd's call for the layers that are being written, each with its size so far.
const listDownloads = "/containerd.services.content.v1.Content/ListStatuses"

// progress compares containerd's downloads at two times. The CRI itself shows none.
func (u *upstream) progress(ctx context.Context, length time.Duration) queue.Progress {
	var lists [2][]byte
	for i := range lists {
		if i > 0 && !notify.Sleep(ctx, length) {
			return queue.NotShown
		}
		limited, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "containerd-namespace", "k8s.io"), time.Minute)
		err := u.ready(ctx).Invoke(limited, listDownloads, new([]byte), &lists[i], grpc.ForceCodecV2(gateapi.RawCodec{}))
		if cancel(); err != nil {
			return queue.NotShown
		}
	}
	if bytes.Equal(lists[0], lists[1]) {
		return queue.Stalled
	}
	return queue.Downloading
}
