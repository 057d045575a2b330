// Package pulls is the duty that installs the pull gate on request, and tells any gate the limits and the pods.
package pulls

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"

	"google.golang.org/grpc/status"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// gatePeriod is how often the gate is asked for its queue.
const gatePeriod = 2 * time.Second

// Deps is what the duty works with.
type Deps struct {
	Settings *settings.Store
	Gate     *gateapi.Client
	// Install asks for a gate, and AutoInstall for one where the settings need it. OnHost runs a command of its installer.
	Install, AutoInstall bool
	OnHost               func(ctx context.Context, args ...string) (install.Outcome, error)
	// HostRoot is the host's root folder.
	HostRoot, StateDir, Version string
	Pods                        *kube.PodCache
	Events                      *kube.EventRecorder
	Metrics                     prometheus.Registerer
	Log                         *slog.Logger
}

// Duty follows the gate. To users it is part of the images duty.
type Duty struct {
	duty.Latest
	Deps
	installer *installer
	view      atomic.Pointer[gateView]
	obstacle  atomic.Pointer[error]
}

// gateView is the last look at the gate.
type gateView struct {
	// status is nil when no gate answers.
	status  *gateapi.Status
	finding report.FeatureStatus
	lines   []string
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps}
	d.view.Store(&gateView{finding: report.Unknown()})
	d.installer = &installer{
		log: d.Log, onHost: d.OnHost, event: d.Events.Node, announce: d.SetHealth, passesThrough: notify.NewTrigger(),
		present: func() bool { _, err := os.Stat(install.SettingsDir(d.StateDir)); return err == nil },
		byAgent: func() bool { return install.InstalledByAgent(d.StateDir) },
		failing: func() bool { return d.view.Load().finding.State == report.StateFailing },
	}
	if d.installer.set(duty.Healthy); d.requested(d.Settings.Get()) && actsOnPulls(d.Settings.Get()) {
		d.installer.set(duty.Starting)
	}
	d.Metrics.MustRegister(newMetrics(d.view.Load))
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return "gate" }

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	return duty.Together(ctx, d.follow, func(ctx context.Context) error {
		var s *settings.Snapshot
		d.installer.run(ctx, d.Settings.Next, func() request {
			s = d.Settings.Get()
			return requestFor(s, d.requested(s))
		}, func(removed bool, note string) { d.publishRemoval(s, removed, note) })
		return nil
	})
}

// publishRemoval says how far the installer is with the settings s. note is what its last uninstall had to add.
func (d *Duty) publishRemoval(s *settings.Snapshot, removed bool, note string) {
	var left, notes []string
	switch health := d.installer.get(); {
	case s.Mode != config.Release:
	case !removed && health.Reason == reasonNotRemoved:
		left = []string{health.Message}
	case !removed:
		left = []string{"the pull gate is not removed yet"}
	case s.Order != settings.NodeOrder && d.installer.present():
		notes = []string{"the pull gate was installed by hand, and stays until `stowage gate uninstall`"}
	}
	if note != "" {
		notes = append(notes, note)
	}
	d.Update(func(status *duty.Status) { status.Generation, status.Left, status.Notes = s.Generation, left, notes })
}

func (d *Duty) follow(ctx context.Context) error {
	var (
		pods     podTable
		debounce debouncer
		obstacle obstacleCache
	)
	for {
		nextSettings, podsChanged := d.Settings.Next(), d.Pods.Changed()
		s := d.Settings.Get()
		facts := gateFacts{snapshot: s, requested: d.requested(s), install: d.installer.get()}
		facts.unwritten = writeGateSettings(install.SettingsDir(d.StateDir), s)
		facts.status, facts.err = d.Gate.Status(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if status.Code(facts.err) == codes.Unimplemented {
			d.installer.passesThrough.Fire()
		}
		view := debounce.view(facts, time.Now())
		if old := d.view.Swap(view); old.finding != view.finding && view.finding.State == report.StateFailing {
			d.Log.Warn("Pulls are not limited as configured", "reason", view.finding.Reason, "message", view.finding.Message)
		}
		would := duty.Would(config.DutyImages, d.would(s, view.status, &obstacle))
		d.SetFeature(report.PullLimit, view.finding)
		d.Update(func(status *duty.Status) { status.Would = would })
		if facts.err == nil && actsOnPulls(s) && d.Pods.Synced() {
			if err := pods.send(ctx, d.Gate.SetPods, d.Pods.List(), facts.status.Started); err != nil {
				d.Log.Warn("Could not tell the gate about the pods", "err", err)
			}
			pods.announceWaits(facts.status.Pulls, d.Pods.Get, d.Events.Pod)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-nextSettings:
		case <-podsChanged:
			notify.Sleep(ctx, 100*time.Millisecond) // one message for a burst of pods
		case <-time.After(gatePeriod):
		}
	}
}

// requested reports whether the agent is to install a gate under the settings s.
func (d *Duty) requested(s *settings.Snapshot) bool {
	if !d.AutoInstall || d.Install {
		return d.Install
	}
	_, noLogins := os.Stat(s.Config.KeepWarmSecretFile)
	return s.Config.NeedGate(s.Kubelet) || s.Config.KeepsNeedGate(s.Kubelet, noLogins == nil)
}

// actsOnPulls is false where the settings tell the agent to leave pulls alone.
func actsOnPulls(s *settings.Snapshot) bool {
	return s.Mode == config.Enforce && !slices.Contains(s.Config.DisabledDuties, config.DutyImages)
}

// Report implements duty.Duty.
func (d *Duty) Report(status *report.Status) {
	view := d.view.Load()
	status.Pulls = report.Pulls{
		Enforced: view.finding.State == report.StateWorking,
		Reason:   view.finding.Reason, Message: view.finding.Message, KubeletLines: view.lines,
	}
	if err := d.obstacle.Load(); err != nil && *err != nil {
		status.Pulls.Obstacle = (*err).Error()
	}
	if s := view.status; s != nil {
		waiting := countPulls(s.Pulls, gateapi.Waiting)
		status.Pulls.Gate = &report.Gate{
			Version: s.Version, Upstream: s.Upstream, Limits: s.Limits, Running: len(s.Pulls) - waiting, Waiting: waiting,
		}
	}
}

func countPulls(pulls []gateapi.Pull, state gateapi.PullState) (count int) {
	for _, pull := range pulls {
		if pull.State == state {
			count++
		}
	}
	return count
}
