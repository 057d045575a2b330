package gate

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// handle serves every method.
func (g *Gate) handle(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	var err error
	switch method {
	case gateapi.MethodStatus, gateapi.MethodSetPods, gateapi.MethodKeep, gateapi.MethodHide:
		err = g.control(method, stream)
	case runtimeapi.ImageService_PullImage_FullMethodName:
		err = g.pull(stream)
	case runtimeapi.ImageService_ImageStatus_FullMethodName,
		runtimeapi.ImageService_ListImages_FullMethodName,
		runtimeapi.ImageService_ImageFsInfo_FullMethodName:
		err = g.forwardUnary(method, stream)
	default:
		err = g.forwardStream(method, stream)
	}
	if err == nil {
		g.kubelet.note(stream.Context())
		if g.options.Proven != nil {
			g.proven.Do(g.options.Proven)
		}
	}
	return err
}

// reply is all that the runtime answered to a unary call, its error aside.
type reply struct {
	message         []byte
	header, trailer metadata.MD
}

func (g *Gate) invoke(ctx context.Context, method string, request []byte) (reply, error) {
	var r reply
	err := g.upstream.Load().ready(ctx).Invoke(ctx, method, &request, &r.message,
		grpc.ForceCodecV2(gateapi.RawCodec{}), grpc.Header(&r.header), grpc.Trailer(&r.trailer))
	return r, err
}

// send answers a caller with r, or with err exactly as the runtime gave it.
func (r reply) send(stream grpc.ServerStream, err error) error {
	_ = stream.SetHeader(r.header) // fails only when the caller is gone
	stream.SetTrailer(r.trailer)
	if err != nil {
		return err
	}
	return stream.SendMsg(&r.message)
}

// forwardUnary serves the kubelet's frequent calls without the goroutine that a stream needs.
func (g *Gate) forwardUnary(method string, stream grpc.ServerStream) error {
	var request []byte
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	if method == runtimeapi.ImageService_ImageStatus_FullMethodName {
		g.asked.note(string(firstField(firstField(request)))) // image.image
	}
	r, err := g.invoke(withCallerMetadata(stream.Context(), stream), method, request)
	switch {
	case err != nil || method == runtimeapi.ImageService_ImageFsInfo_FullMethodName:
	case method == runtimeapi.ImageService_ImageStatus_FullMethodName && len(g.hidden.covering(r.message)) > 0:
		r.message = []byte{}
	default:
		r.message = g.pins.mark(r.message)
	}
	return r.send(stream, err)
}

// forwardStream relays a call of any shape.
func (g *Gate) forwardStream(method string, stream grpc.ServerStream) error {
	ctx, cancel := context.WithCancel(withCallerMetadata(stream.Context(), stream))
	defer cancel()
	upstream, err := g.upstream.Load().ready(ctx).NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true},
		method, grpc.ForceCodecV2(gateapi.RawCodec{}))
	if err != nil {
		return err
	}
	go relayRequests(stream, upstream, cancel)
	if header, err := upstream.Header(); err == nil && header != nil {
		if err := stream.SendHeader(header); err != nil {
			return err
		}
	}
	for {
		var message []byte
		if err := upstream.RecvMsg(&message); err != nil {
			stream.SetTrailer(upstream.Trailer())
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if method == runtimeapi.ImageService_StreamImages_FullMethodName {
			message = g.pins.mark(message)
		}
		if err := stream.SendMsg(&message); err != nil {
			return err
		}
	}
}

func relayRequests(from grpc.ServerStream, to grpc.ClientStream, cancel context.CancelFunc) {
	for {
		var message []byte
		switch err := from.RecvMsg(&message); {
		case errors.Is(err, io.EOF):
			_ = to.CloseSend() // never fails
			return
		case err != nil:
			cancel()
			return
		}
		if to.SendMsg(&message) != nil {
			return // the receiving side learns why
		}
	}
}

// withCallerMetadata makes calls under ctx carry the metadata of stream, such as its trace.
func withCallerMetadata(ctx context.Context, stream grpc.ServerStream) context.Context {
	md, _ := metadata.FromIncomingContext(stream.Context())
	md.Delete(gateapi.BackgroundHeader)
	return metadata.NewOutgoingContext(ctx, md)
}
