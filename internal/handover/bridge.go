package handover

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// longestSwitch bounds the wait for a successor that has the host's lock and no hooks yet.
const longestSwitch = 30 * time.Second

// Bridge is an NRI plugin for the moment between two agents' hooks. It has the kubelet
// try again to create each container that is due a grant, which would start without it.
type Bridge struct {
	nri.NoHooks
	Grants         guard.Grants
	Socket, RunDir string
	// Root holds the host's sys and proc.
	Root fs.FS
	Log  *slog.Logger
}

// Connect returns once hooks arrive, or will not. Call finish after giving up the host's lock: it returns when the successor has hooks.
func (b Bridge) Connect(ctx context.Context) (finish func()) {
	ctx, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	connected, ended := make(chan error, 1), make(chan struct{})
	// It is called after the agent, so an agent that is still there then has seen the container.
	plugin := &nri.Plugin{
		Name: "stowage-handover", Index: "91", Socket: b.Socket, Handler: b, Root: b.Root, Log: b.Log,
		Observe: func(string, time.Duration, bool) {},
		Connected: func(err error) {
			select {
			case connected <- err:
			default:
			}
		},
	}
	go func() {
		defer close(ended)
		_ = fault.Contain(ctx, func(ctx context.Context) error { plugin.Run(ctx); return nil }) // after a panic the guard is left
	}()
	var err error
	select {
	case err = <-connected:
	case <-time.After(arrivalWait): // it may yet come
	}
	return func() {
		limited, cancel := context.WithTimeout(ctx, longestSwitch)
		defer cancel()
		for err == nil && !b.hooked() && notify.Sleep(limited, poll) {
		}
		disconnect()
		<-ended
	}
}

func (b Bridge) hooked() bool { return host.IsHeld(filepath.Join(b.RunDir, guard.AgentPresence)) }

// Create implements nri.Handler.
func (b Bridge) Create(_ context.Context, sandbox workload.Sandbox, c workload.Container, _ []string) (nri.Adjustment, error) {
	if b.Grants.IsDue(sandbox, c) && !b.hooked() {
		return nri.Adjustment{}, errors.New("stowage: a new agent, which grants its CPUs, is taking over; the kubelet will try again")
	}
	return nri.Adjustment{}, nil
}
