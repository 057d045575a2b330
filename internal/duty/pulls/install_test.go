package pulls

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/settings"
)

func TestWhatTheInstallerIsAskedFor(t *testing.T) {
	for _, tt := range []struct {
		mode      config.Mode
		disabled  []config.Duty
		requested bool
		want      config.Mode
	}{
		{config.Enforce, nil, true, config.Enforce},
		{config.Enforce, nil, false, config.Release},
		{config.Enforce, []config.Duty{config.DutyImages}, true, config.Observe},
		{config.Observe, nil, true, config.Observe},
		{config.Observe, nil, false, config.Observe},
		{config.Release, nil, true, config.Release},
	} {
		s := &settings.Snapshot{Mode: tt.mode}
		if got := requestFor(s, tt.requested).mode; got != config.Off {
			t.Errorf("%+v: the request is %q before the Node is seen", tt, got)
		}
		s.Node.Seen = true
		s.Config.DisabledDuties = tt.disabled
		if got := requestFor(s, tt.requested).mode; got != tt.want {
			t.Errorf("%+v: the request is %q", tt, got)
		}
	}
}

var (
	wantGate, leaveGate   = request{mode: config.Enforce}, request{mode: config.Observe}
	dropGate, dropAnyGate = request{mode: config.Release}, request{mode: config.Release, byHand: true}
)

func TestInstallerIsToldWhatItMayDo(t *testing.T) {
	for r, want := range map[request]string{
		dropGate: "gate uninstall --by-agent",
		{mode: config.Release, allowGPUDisruption: true}: "gate uninstall --by-agent --allow-gpu-disruption",
		dropAnyGate: "gate uninstall",
	} {
		if got := strings.Join(r.args("uninstall"), " "); got != want {
			t.Errorf("%+v: got %s, want %s", r, got, want)
		}
	}
}

func TestGateInstaller(t *testing.T) {
	refused, rolledBack := errors.New("read-only"), errors.New("the gate's install failed and was rolled back: no call")
	for _, tt := range []struct {
		name             string
		requests         []request
		byAgent, failing bool
		errs             []error // of the first commands; the last repeats
		commands, events string
		ready            bool
	}{
		{name: "installs once", requests: []request{wantGate, wantGate}, commands: "install", events: "GateInstalled", ready: true},
		{name: "leaves another's gate", requests: []request{dropGate}, ready: true},
		{name: "a release on the node removes any", requests: []request{dropGate, dropAnyGate}, commands: "uninstall", events: "GateRemoved", ready: true},
		{
			name: "removes its own", requests: []request{leaveGate, wantGate, dropGate}, byAgent: true,
			commands: "install uninstall", events: "GateInstalled GateRemoved", ready: true,
		},
		{
			name: "tries again", requests: []request{wantGate}, errs: []error{refused, refused, nil},
			commands: "install install install", events: "GateNotInstalled GateInstalled", ready: true,
		},
		{name: "a refusal is no fault", requests: []request{wantGate}, errs: []error{refused}, commands: "*", events: "GateNotInstalled", ready: true},
		{name: "a rollback stops the rollout", requests: []request{wantGate}, errs: []error{rolledBack}, commands: "*", events: "GateNotInstalled"},
		{
			name: "does not fight for ever", requests: []request{wantGate}, failing: true,
			commands: "install install install", events: "GateInstalled GateInstalled GateInstalled", ready: true,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu               sync.Mutex
				asked            = tt.requests[0]
				changes          notify.Signal
				commands, events []string
			)
			g := &installer{
				log: slog.New(slog.DiscardHandler), announce: func(duty.Health) {},
				present: func() bool { return true }, byAgent: func() bool { return tt.byAgent }, failing: func() bool { return tt.failing },
				event: func(_, reason, _ string) { events = append(events, reason) },
				onHost: func(_ context.Context, args ...string) (install.Outcome, error) {
					var err error
					if len(tt.errs) > 0 {
						err = tt.errs[min(len(commands), len(tt.errs)-1)]
					}
					commands = append(commands, args[1])
					return map[string]install.Outcome{"install": install.Installed, "uninstall": install.Removed}[args[1]], err
				},
			}
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() {
				g.run(ctx, changes.Changed, func() request { mu.Lock(); defer mu.Unlock(); return asked }, func(bool, string) {})
			})
			for _, next := range tt.requests {
				mu.Lock()
				asked = next
				mu.Unlock()
				changes.Notify()
				time.Sleep(2 * time.Hour)
			}
			cancel()
			running.Wait()
			if tt.commands == "*" && len(commands) > 5 && len(commands) < 25 {
				commands = []string{"*"}
			}
			if strings.Join(commands, " ") != tt.commands || strings.Join(events, " ") != tt.events || g.get().Ready != tt.ready {
				t.Errorf("%s: commands %v, events %v, health %+v", tt.name, commands, events, g.get())
			}
		})
	}
}

func TestPlainProxyIsRepairedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var installs atomic.Int32
		g := &installer{
			log: slog.New(slog.DiscardHandler), announce: func(duty.Health) {}, failing: func() bool { return false }, passesThrough: notify.NewTrigger(),
			onHost: func(context.Context, ...string) (install.Outcome, error) { installs.Add(1); return "", nil },
		}
		go g.run(t.Context(), func() <-chan struct{} { return nil }, func() request { return wantGate }, func(bool, string) {})
		synctest.Wait()
		g.passesThrough.Fire()
		if synctest.Wait(); installs.Load() != 2 {
			t.Errorf("the installer ran %d times", installs.Load())
		}
	})
}
