package pulls

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/settings"
)

const (
	firstGateRetry = 10 * time.Second
	// gateCheckPeriod is the longest pause between tries, and how often a gate that is out of use is repaired.
	gateCheckPeriod = 10 * time.Minute
	// lastRemovalRetry is shorter, since an uninstall waits for the gate to go.
	lastRemovalRetry = 30 * time.Second
	// maxGateInstalls bounds one agent's kubelet restarts where another tool keeps undoing the install.
	maxGateInstalls = 3
)

const reasonNotRemoved = "GateNotRemoved"

// request is what the settings ask of the installer.
type request struct {
	// mode is Enforce to install the gate, Release to remove one that an agent installed, and else leaves it.
	mode config.Mode
	// byHand is for `stowage release` on the node, which removes any gate, and does without the API server.
	byHand             bool
	allowGPUDisruption bool
}

func (r request) args(command string) []string {
	args := []string{"gate", command}
	if !r.byHand {
		args = append(args, "--by-agent")
	}
	if r.allowGPUDisruption {
		args = append(args, "--allow-gpu-disruption")
	}
	return args
}

func requestFor(s *settings.Snapshot, wanted bool) request {
	r := request{mode: config.Release, byHand: s.Order == settings.NodeOrder, allowGPUDisruption: s.Config.AllowGPUDisruption}
	switch {
	case !s.Node.Seen && s.Order == settings.NoOrder: // its mode label may forbid a kubelet restart
		return request{}
	case s.Mode == config.Release:
	case !actsOnPulls(s):
		r.mode = config.Observe
	case wanted:
		r.mode = config.Enforce
	}
	return r
}

// installer runs `stowage gate install` and `uninstall` on the host.
type installer struct {
	log    *slog.Logger
	onHost func(ctx context.Context, args ...string) (install.Outcome, error)
	// present is true for any gate, and byAgent for one that an agent installed.
	present, byAgent func() bool
	failing          func() bool
	// passesThrough fires while a plain proxy stands in for the gate.
	passesThrough notify.Trigger
	announce      func(duty.Health)
	event         func(eventType, reason, message string)

	health atomic.Pointer[duty.Health]
	// note is what the last uninstall had to add.
	note     string
	installs int
}

func (g *installer) get() duty.Health {
	if v := g.health.Load(); v != nil {
		return *v
	}
	return duty.Healthy
}

func (g *installer) set(v duty.Health) {
	g.health.Store(&v)
	g.announce(v)
}

// run acts when the request changes, tries again after an error, and repairs a gate that has fallen out of use.
// After each call of current it tells progress whether the node has no gate of the agent's, with none on its way.
func (g *installer) run(ctx context.Context, changed func() <-chan struct{}, current func() request, progress func(removed bool, note string)) {
	acted, done := request{}, true
	var retry wait.Backoff
	due := time.NewTimer(gateCheckPeriod)
	defer due.Stop()
	for isDue, urgent := false, false; ; {
		next := changed()
		now := current()
		repair := now.mode == config.Enforce && (urgent || g.failing()) && g.installs < maxGateInstalls
		if now != acted || isDue && (!done || repair) {
			if now != acted {
				if retry = notify.Backoff(firstGateRetry, lastRemovalRetry); now.mode == config.Enforce {
					retry.Cap = gateCheckPeriod
					g.set(duty.Starting)
				}
			}
			progress(false, g.note)
			acted, done, isDue = now, g.act(ctx, now), true
		}
		progress(done && now.mode == config.Release, g.note)
		switch {
		case isDue && done:
			due.Reset(gateCheckPeriod)
		case isDue:
			due.Reset(retry.Step())
		}
		// The proxy limits nothing, so it is repaired at once, unless the last try has failed.
		passesThrough := g.passesThrough
		if !done || now.mode != config.Enforce {
			passesThrough = nil
		}
		select {
		case <-passesThrough: // from before the last repair
		default:
		}
		select {
		case <-ctx.Done():
			return
		case <-next:
			isDue, urgent = false, false
		case <-due.C:
			isDue, urgent = true, false
		case <-passesThrough:
			isDue, urgent = true, true
		}
	}
}

// act reports whether the request is fulfilled. Trying again is harmless: the
// installer itself does not repeat an install that it had to roll back.
func (g *installer) act(ctx context.Context, r request) bool {
	var outcome install.Outcome
	var err error
	failure := "GateNotInstalled"
	switch {
	case r.mode == config.Enforce:
		outcome, err = g.onHost(ctx, r.args("install")...)
	case r.mode == config.Release && (g.byAgent() || r.byHand && g.present()):
		outcome, err = g.onHost(ctx, r.args("uninstall")...)
		failure = reasonNotRemoved
	}
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		// A rollback stops the rollout before it restarts more kubelets. A host that
		// is refused has not been touched, and the other duties work there.
		v := duty.Health{Ready: !install.RolledBack(err), Reason: failure, Message: "pull gate: " + err.Error()}
		if was := g.get(); was != v {
			g.log.Error("Could not change the pull gate", "err", err)
			if was.Reason != v.Reason {
				g.event(corev1.EventTypeWarning, failure, v.Message)
			}
		}
		g.set(v)
		return false
	}
	outcome, g.note = outcome.Split()
	if reason, changed := map[install.Outcome]string{
		install.Installed: "GateInstalled", install.Upgraded: "GateUpgraded", install.Removed: "GateRemoved",
	}[outcome]; changed {
		g.log.Info(string(outcome))
		g.event(corev1.EventTypeNormal, reason, string(outcome))
	}
	if outcome == install.Installed {
		g.installs++
	}
	g.set(duty.Healthy)
	return true
}
