package gate

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/queue"
)

// pull queues a PullImage. The runtime gets the first caller's request byte for byte.
func (g *Gate) pull(stream grpc.ServerStream) error {
	const method = runtimeapi.ImageService_PullImage_FullMethodName
	ctx := stream.Context()
	var raw []byte
	if err := stream.RecvMsg(&raw); err != nil {
		return err
	}
	var decoded runtimeapi.PullImageRequest
	if proto.Unmarshal(raw, &decoded) != nil { // the runtime is the judge
		r, err := g.invoke(withCallerMetadata(ctx, stream), method, raw)
		return r.send(stream, err)
	}
	request := queue.NewRequest(&decoded)
	request.Background = len(metadata.ValueFromIncomingContext(ctx, gateapi.BackgroundHeader)) > 0
	// CRI-O checks signatures by a policy for each namespace, which a shared pull would skip. Only containerd is known not to.
	if g.upstream.Load().runtimeName(ctx) != containerd {
		request = request.WithinNamespace()
	}
	image := request.Image()
	g.asked.note(image)
	defer g.asked.note(image) // its container is created next, however long the pull took

	queued := time.Now()
	r, err := g.queue.Do(ctx, request, func(ctx context.Context) (reply, error) {
		started := time.Now()
		r, err := g.invoke(withCallerMetadata(ctx, stream), method, raw)
		// Only the code: a runtime's message may quote credentials.
		g.options.Log.Info("pull ended", "image", image, "code", status.Code(err).String(),
			"waited", started.Sub(queued).Round(time.Millisecond), "took", time.Since(started).Round(time.Millisecond))
		return r, err
	})
	switch {
	case errors.Is(err, queue.ErrPodDeleted):
		return status.Error(codes.Canceled, err.Error())
	case errors.Is(err, queue.ErrFull):
		return status.Error(codes.ResourceExhausted, err.Error())
	case err == nil:
		pulled := string(firstField(r.message))
		if g.pulled.note(pulled); !request.Background {
			g.reveal(ctx, pulled)
		}
	}
	return r.send(stream, err)
}
