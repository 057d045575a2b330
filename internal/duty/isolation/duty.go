// Package isolation is the duty that keeps the host's own work off the grants. It installs the guard, tunes
// interrupts and power where a pod asks and the operator allows it, and measures what still intrudes.
package isolation

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const (
	// checkPeriod is how soon a new interrupt, or a guard that has ended, is noticed.
	checkPeriod = 10 * time.Second
	passPause   = 100 * time.Millisecond
)

// Deps is what the duty works with.
type Deps struct {
	Settings *settings.Store
	Grants   *grants.Manager
	Cgroups  func() (*cgroup.Writer, error)
	Pods     *kube.PodCache
	// Hooked reports whether the runtime offers NRI, at NRISocket.
	Hooked    func() bool
	NRISocket string
	// Stall returns why a guard must not connect now.
	Stall func() error
	// InPod is true if the agent has a root of its own, and so may install the guard into the host's.
	InPod bool
	// Root holds the host's sys and proc.
	Root, StateDir, RunDir string
	Events                 *kube.EventRecorder
	Metrics                prometheus.Registerer
	Log                    *slog.Logger
}

// Duty acts where the CPU duty enforces.
type Duty struct {
	duty.Latest
	Deps
	guard guardInstaller
	tuner tuner
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps}
	d.guard.Deps, d.tuner.Deps = &d.Deps, &d.Deps
	d.Metrics.MustRegister(&collector{duty: d})
	d.SetHealth(duty.Healthy)
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return "isolation" }

// Report implements duty.Duty.
func (*Duty) Report(*report.Status) {}

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	for {
		grantsChanged := d.Grants.Changed()
		s, nextSettings := d.Settings.Current()
		d.pass(ctx, s)
		select {
		case <-ctx.Done():
		case <-nextSettings:
		case <-grantsChanged:
		case <-time.After(checkPeriod):
		}
		if !notify.Sleep(ctx, passPause) {
			return nil
		}
	}
}

func (d *Duty) pass(ctx context.Context, s *settings.Snapshot) {
	rules := d.Grants.ViewOf("")
	enforces := s.Mode == config.Enforce && s.Config.CPU.Enabled
	// An agent that does not know its settings or its containers yet undoes nothing.
	if s.Mode != config.Release && s.InDoubt() || enforces && (!rules.Listed || rules.Rules.Mode != config.Enforce || rules.Rules.Release) {
		return
	}
	next := duty.Status{Generation: s.Generation, Health: duty.Healthy}
	guarded, guardErr := d.guard.reconcile(ctx, s, rules, enforces)
	tuned, tuneErr := d.tuner.reconcile(ctx, s, enforces)
	next.Conditions = append(guarded, tuned)
	if err := errors.Join(guardErr, tuneErr); err != nil && s.Mode == config.Release {
		next.Left = []string{"the host is not as it was: " + err.Error()}
	}
	d.Update(func(status *duty.Status) { *status = next })
}
