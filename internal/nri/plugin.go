package nri

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/notify"
)

// The runtime calls plugins in the order of their index. A late one sees the devices that others add.
const (
	name  = "stowage"
	index = "90"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 2 * time.Second
	// handshakeTimeout bounds the stub, which waits for ever if the runtime hangs during registration.
	handshakeTimeout = time.Minute
)

// Plugin keeps a Handler connected to the runtime.
type Plugin struct {
	// Name and Index are empty for the agent's own. Another plugin gets only the creations of containers.
	Name, Index string
	Socket      string
	Handler     Handler
	// Root holds the host's sys and proc.
	Root fs.FS
	Log  *slog.Logger
	// Presence, unless empty, is a file that the plugin holds while hooks arrive.
	Presence string
	// Connected is called with nil once hooks arrive, and with the cause each time that they do not.
	Connected func(error)
	// Stall, unless nil, returns why the plugin must not connect now.
	Stall func() error
	// Registered, unless nil, is called when the runtime has accepted the plugin, which may be long before hooks arrive.
	Registered func()
	// Observe is called after each hook.
	Observe func(hook string, took time.Duration, panicked bool)

	// lastHook is nil while hooks do not arrive.
	lastHook atomic.Pointer[time.Time]
}

// Idle returns for how long the runtime has had nothing to tell. It is zero without hooks, when silence means nothing.
func (p *Plugin) Idle() time.Duration {
	if last := p.lastHook.Load(); last != nil {
		return time.Since(*last)
	}
	return 0
}

// Run connects, and connects again after each loss, until ctx ends.
func (p *Plugin) Run(ctx context.Context) {
	backoff := notify.Backoff(firstRetry, lastRetry)
	for {
		began := time.Now()
		err := p.negotiate(ctx)
		if ctx.Err() != nil {
			return
		}
		p.Connected(err)
		if time.Since(began) > lastRetry {
			backoff = notify.Backoff(firstRetry, lastRetry)
		}
		if !notify.Sleep(ctx, backoff.Step()) {
			return
		}
	}
}

func (p *Plugin) serve(ctx context.Context, events api.EventMask) error {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", p.Socket)
	if err != nil {
		return err
	}
	conn := &link{Conn: socket, lost: make(chan struct{})}
	defer func() { _ = conn.Close() }() // the stub may have closed it
	closed := make(chan struct{})
	h := &hooks{Plugin: p, events: events, synchronized: make(chan struct{})}
	connection, err := stub.New(h,
		stub.WithPluginName(cmp.Or(p.Name, name)), stub.WithPluginIdx(cmp.Or(p.Index, index)), stub.WithConnection(conn),
		stub.WithLogger(logger{p.Log}), stub.WithOnClose(sync.OnceFunc(func() { close(closed) })))
	if err != nil {
		return fmt.Errorf("make NRI plugin: %w", err)
	}
	h.timeout = func() time.Duration { return cmp.Or(connection.RequestTimeout(), api.DefaultPluginRequestTimeout) }
	started := make(chan error, 1)
	go func() { started <- fault.Catch(func() error { return connection.Start(ctx) }) }()
	unfinished := errUnfinished
	select {
	case <-ctx.Done():
	case <-conn.lost:
		unfinished = h.closedBy()
	case <-time.After(handshakeTimeout):
	case err := <-started:
		if unfinished = nil; err != nil && h.configured.Load() { // the close overtook the answer to the registration
			return h.closedBy()
		} else if err != nil {
			return fmt.Errorf("register with NRI: %w", err)
		}
	}
	if unfinished != nil {
		go func() {
			defer fault.Recover(ctx)
			abandon(connection, conn, h, started)
		}()
		return unfinished
	}
	defer connection.Stop()
	defer p.lastHook.Store(nil)
	for synchronized := h.synchronized; ; synchronized = nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-closed:
			return h.closedBy()
		case <-synchronized:
			if events == oldEvents() {
				p.Log.Info("The runtime's NRI has no hook for a pod's resize, so only containers' memory limits are checked before a shrink")
			}
			if presence, err := host.Hold(p.Presence); err == nil { // without it the guard only holds containers back for longer
				defer func() { _ = presence.Close() }()
			}
			p.lastHook.Store(new(time.Now()))
			p.Connected(nil)
		}
	}
}
