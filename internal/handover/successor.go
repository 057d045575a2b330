package handover

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// longestSwitch is how long containers wait for an agent that has the host's lock and no hooks yet.
const longestSwitch = 30 * time.Second

// Successor is an agent that waits for the host's lock.
type Successor struct {
	NRISocket, RunDir string
	// Root holds the host's sys and proc.
	Root fs.FS
	// Stall is that of nri.Plugin.
	Stall func() error
	Log   *slog.Logger
}

// Bridge covers the moment between the two agents' hooks, if the predecessor is about to let go. Call it before Announce,
// and call finish once the wait for the lock is over. That returns when this agent has hooks, or has had its time.
//
// It waits only until the runtime has accepted a plugin. containerd gives none hooks while it stops a container, such as the
// predecessor's, but holds every creation back from then on. For the same reason the predecessor could not be the bridge.
func (s Successor) Bridge(ctx context.Context) (finish func()) {
	b := bridge{runDir: s.RunDir}
	if data, err := os.ReadFile(filepath.Join(s.RunDir, grantsFile)); err != nil || json.Unmarshal(data, &b.grants) != nil || b.grants == (guard.Grants{}) {
		return func() {}
	}
	ctx, disconnect := context.WithCancel(ctx)
	answered, ended := notify.NewTrigger(), make(chan struct{})
	// It is called after the agent's own plugin, so an agent that has hooks then has seen the container.
	plugin := &nri.Plugin{
		Name: "stowage-handover", Index: "91", Socket: s.NRISocket, Handler: b, Root: s.Root, Stall: s.Stall, Log: s.Log,
		Registered: answered.Fire, Connected: func(error) { answered.Fire() }, Observe: func(string, time.Duration, bool) {},
	}
	go func() {
		defer close(ended)
		_ = fault.Contain(ctx, func(ctx context.Context) error { plugin.Run(ctx); return nil }) // after a panic the guard is left
	}()
	answered.Wait(ctx, arrivalWait)
	return func() {
		limited, cancel := context.WithTimeout(ctx, longestSwitch)
		defer cancel()
		for !b.hooked() && notify.Sleep(limited, poll) {
		}
		disconnect()
		<-ended
	}
}

// bridge has the kubelet try again to create each container that would start without its grant.
type bridge struct {
	nri.NoHooks
	grants guard.Grants
	runDir string
}

func (b bridge) hooked() bool { return host.IsHeld(filepath.Join(b.runDir, guard.AgentPresence)) }

// Create implements nri.Handler.
func (b bridge) Create(_ context.Context, sandbox workload.Sandbox, c workload.Container, _ []string) (nri.Adjustment, error) {
	if b.grants.IsDue(sandbox, c) && !b.hooked() {
		return nri.Adjustment{}, errors.New("stowage: a new agent, which grants its CPUs, is taking over; the kubelet will try again")
	}
	return nri.Adjustment{}, nil
}
