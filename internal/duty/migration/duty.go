// Package migration is the duty that takes the CPU and memory policies over from a static kubelet, and hands them back.
// It judges both against the node's pods, and leaves the kubelet's files to the installer on the host.
package migration

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// Deps is what the duty works with.
type Deps struct {
	Settings *settings.Store
	Grants   *grants.Manager
	Node     *kube.NodeWatcher
	Pods     *kube.PodCache
	Turns    Turns
	// OnHost runs a command of this binary in the host's root.
	OnHost func(ctx context.Context, args ...string) (install.Outcome, error)
	// Root holds the host's sys and proc. HandBackDir is for the kubelet's checkpoints.
	Root        fs.FS
	HandBackDir string
	Events      *kube.EventRecorder
	Log         *slog.Logger
}

// Duty migrates when the settings or a release ask for it, and keeps a migrated node ready to be handed back.
type Duty struct {
	duty.Latest
	Deps
	// writing orders the writes of the checkpoints.
	writing sync.Mutex
}

const (
	// turnPeriod is how often a node asks for its turn, and retryPeriod how often it looks at an obstacle again.
	turnPeriod  = 30 * time.Second
	retryPeriod = time.Minute
	// releasePeriod is short, since an uninstall waits.
	releasePeriod = 2 * time.Second
)

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps}
	s := d.Settings.Get()
	d.sayAtRest(s, s.Migrated && !s.KubeletPinsCPUs() && !s.KubeletPinsMemory())
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return "migration" }

// Report implements duty.Duty.
func (*Duty) Report(*report.Status) {}

// Status implements duty.Duty. A migration outlasts several snapshots, and whatever they ask of it is still to come.
func (d *Duty) Status() duty.Status {
	status, s := d.Latest.Status(), d.Settings.Get()
	if status.Generation = s.Generation; s.HandsBack {
		status.Left = []string{"the kubelet does not have its policies back: " + status.Conditions[0].Message}
	} else if s.Mode == config.Release && d.Grants.HandingOver() {
		status.Left = []string{"the kubelet has not yet moved the shared containers off the grants"}
	}
	return status
}

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	return duty.Together(ctx, duty.Endless(d.follow), duty.OnChange(d.Grants.Changed, func() {
		if err := d.WriteCheckpoints(); err != nil {
			d.Log.Warn("Could not note the grants for a kubelet that gets its policies back", "err", err)
		}
	}))
}

func (d *Duty) follow(ctx context.Context) {
	for ctx.Err() == nil {
		s, next := d.Settings.Current()
		var due <-chan time.Time
		if wait := d.act(ctx, s); wait > 0 {
			due = time.After(wait + notify.Jitter(wait))
		}
		select {
		case <-ctx.Done():
		case <-next:
		case <-due:
		}
	}
}

func (d *Duty) say(health duty.Health, held bool, reason, message string) {
	d.Update(func(status *duty.Status) {
		status.Health, status.Conditions = health, []report.Condition{report.NewCondition(report.MigrationCondition, held, reason, message)}
	})
}

// act returns the time after which to act again, or 0.
func (d *Duty) act(ctx context.Context, s *settings.Snapshot) time.Duration {
	pins := s.KubeletPinsCPUs() || s.KubeletPinsMemory()
	back := s.Migrated && (s.HandsBack || s.Mode == config.Enforce && s.Config.Migration == "handBack")
	asked := back || !s.Migrated && pins && s.Mode == config.Enforce && s.Config.Migration == "takeOver"
	held := s.Migrated && !pins
	if !asked {
		d.sayAtRest(s, held)
		// An agent that was replaced during its node's turn has not given that up.
		if s.Config.Migration != "none" && d.Turns.End(ctx) != nil {
			return turnPeriod
		}
		return 0
	}
	retry := retryPeriod
	if s.HandsBack {
		retry = releasePeriod
	}
	if plan, err := d.Plan(back); pins != back && !d.blind(s) && (err != nil || len(plan.Obstacles) > 0) {
		if err != nil {
			plan.Obstacles, retry = []string{err.Error()}, releasePeriod
		}
		d.say(duty.Healthy, held, "Obstacle", strings.Join(plan.Obstacles, "; "))
		return retry
	}
	// An uninstall cannot wait for the other nodes.
	if !s.HandsBack {
		if err := d.Turns.Begin(ctx, s.Config.MaxParallelMigrations); err != nil {
			reason := "AwaitsTurn"
			if errors.Is(err, errHalted) {
				reason = "Halted"
				_ = d.Turns.End(ctx) // the next call tries again
			}
			d.say(duty.Healthy, held, reason, err.Error())
			return turnPeriod
		}
	}
	d.say(duty.Healthy, held, "Migrating", "the kubelet is being restarted")
	return d.migrate(ctx, s, back, held, retry)
}

func (d *Duty) migrate(ctx context.Context, s *settings.Snapshot, back, held bool, retry time.Duration) time.Duration {
	outcome, err := d.OnHost(ctx, "migrate", "--by-agent", fmt.Sprint("--back=", back), fmt.Sprint("--unchecked=", d.blind(s)),
		fmt.Sprint("--allow-gpu-disruption=", s.Config.AllowGPUDisruption))
	if ctx.Err() != nil {
		return 0
	}
	if err != nil && install.RolledBack(err) && !s.HandsBack {
		d.Events.Node(corev1.EventTypeWarning, "MigrationFailed", err.Error())
		// The turn is kept until the halt is written, so that no other node goes ahead meanwhile.
		for d.Turns.Halt(ctx, err) != nil && notify.Sleep(ctx, releasePeriod) {
		}
	}
	if !s.HandsBack {
		_ = d.Turns.End(ctx) // the next call of act tries again
	}
	if err != nil {
		d.Log.Error("Could not migrate", "err", err)
		d.say(duty.Healthy, held, "Obstacle", err.Error())
		return retry
	}
	d.Events.Node(corev1.EventTypeNormal, "Migrated", string(outcome))
	return releasePeriod // by when the settings have seen it
}

// blind is true for `stowage release` on a node without the API server, which hands back the grants that were last noted.
func (d *Duty) blind(s *settings.Snapshot) bool {
	return s.Order == settings.NodeOrder && !d.Pods.Live()
}

func (d *Duty) sayAtRest(s *settings.Snapshot, held bool) {
	switch {
	case held:
		d.say(duty.Healthy, true, "TakenOver", "Stowage holds the CPU and memory policies that were the kubelet's")
	case s.Migrated:
		d.say(duty.Healthy, false, "KubeletRestored", "the kubelet's configuration has a static policy again, so the kubelet has the grants and Stowage stands back; "+
			"run `stowage migrate` to take over again, or `stowage migrate --back` to tidy up")
	default:
		d.say(duty.Healthy, false, "NotMigrated", "the kubelet has its own policies")
	}
}
