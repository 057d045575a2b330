// Package gate is a CRI proxy between the kubelet and the runtime's image
// service. It queues pulls and passes every other call through undecoded.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/queue"
)

const (
	// stopGrace lets short calls finish. It is brief because new calls wait for the next process meanwhile.
	stopGrace = time.Second
	// windowBytes is fixed, which spares every call the pings that would size the window.
	windowBytes = 1 << 20
)

// Options configure a Gate.
type Options struct {
	// Upstream is the socket of the runtime's image service.
	Upstream string
	// KubeletUpstream, if set, is asked whenever a kubelet connects, and returns the image service
	// that the kubelet would use without the gate, or "". A socket that exists replaces Upstream.
	KubeletUpstream func() string
	// StateDir keeps the last good limits, the pins and the hidden images across restarts. It may be empty.
	StateDir string
	Version  string
	Log      *slog.Logger
	// Proven is called once, when the gate has answered its first call.
	Proven func()
}

// Gate is the proxy. It limits nothing until it is given limits.
type Gate struct {
	options       Options
	started       time.Time
	upstream      atomic.Pointer[upstream]
	queue         *queue.Queue[reply]
	pins          pins
	hidden        hidden
	asked, pulled askedLog
	kubelet       kubeletLog
	proven        sync.Once

	settingsError atomic.Pointer[string]
}

// New returns a gate that connects to its upstream on first use.
func New(options Options) (*Gate, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	first, err := dialUpstream(options.Upstream)
	if err != nil {
		return nil, err
	}
	g := &Gate{
		options: options,
		started: time.Now(),
		queue:   queue.New[reply](gateapi.Limits{}),
		pins:    pins{measure: measureDisk},
	}
	g.upstream.Store(first)
	g.queue.Progress = func(ctx context.Context, length time.Duration) queue.Progress {
		return g.upstream.Load().progress(ctx, length)
	}
	if err := errors.Join(g.hidden.open(options.StateDir), g.pins.open(options.StateDir)); err != nil {
		options.Log.Error("some of the gate's state is lost", "error", err)
	}
	return g, nil
}

// SetLimits applies limits at once.
func (g *Gate) SetLimits(limits gateapi.Limits) {
	g.queue.SetLimits(limits)
	g.settingsError.Store(nil)
}

// Serve answers calls until ctx ends, then closes the listener. A Gate serves once.
func (g *Gate) Serve(ctx context.Context, listener net.Listener) error {
	defer func() { _ = g.upstream.Load().conn.Close() }()
	own := listener.Addr().String()
	if sameFile(own, g.upstream.Load().socket) {
		_ = listener.Close()
		return fmt.Errorf("the gate would be its own upstream at %s: give the runtime's socket as --upstream", own)
	}
	server := grpc.NewServer(
		grpc.ForceServerCodecV2(gateapi.RawCodec{}),
		grpc.UnknownServiceHandler(g.handle),
		grpc.MaxRecvMsgSize(gateapi.MaxMessageBytes),
		grpc.NumStreamWorkers(4),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes),
		grpc.WaitForHandlers(true))
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(peerListener{listener, func() { g.followKubelet(own) }}) }()
	select {
	case err := <-failed:
		server.Stop()
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	defer time.AfterFunc(stopGrace, server.Stop).Stop()
	server.GracefulStop()
	<-failed
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
