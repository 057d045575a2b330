// Package cpus is the duty that keeps pods off reserved CPUs and carries out the grants:
// at once in the runtime's hooks, and afterwards for whatever those missed.
package cpus

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	policyv1 "k8s.io/api/policy/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

const (
	// checkPeriod is for what hooks missed. Without hooks, or after a fault, the next pass comes after retryPeriod.
	checkPeriod = 10 * time.Second
	retryPeriod = time.Second
	// passPause joins a burst of hooks and pod changes into one pass.
	passPause = 50 * time.Millisecond
)

// Deps is what the duty works with.
type Deps struct {
	Settings *settings.Store
	Grants   *grants.Manager
	Cgroups  func() (*cgroup.Writer, error)
	Runtime  *workload.Lister
	// Plugin's Handler must end with Hooks. The duty connects it, once it knows the runtime's containers.
	Plugin *nri.Plugin
	// RestoreQuotas returns nil once no quota is lifted without a grant.
	RestoreQuotas   func(context.Context) error
	Pods            *kube.PodCache
	Evict           func(context.Context, *policyv1.Eviction) error
	JobFailureRules func(ctx context.Context, namespace, name string) ([]kube.FailureRule, error)
	Events          *kube.EventRecorder
	// Root holds the host's sys and proc. FilesDir is for the containers' CPU files.
	Root     fs.FS
	FilesDir string
	Metrics  prometheus.Registerer
	// Panics counts the hooks that panicked.
	Panics prometheus.Counter
	Log    *slog.Logger
}

// Name is the duty's.
const Name = string(config.DutyCPUs)

// Duty keeps the grant manager in step with the runtime, always, and enforces the grants when the settings say so.
type Duty struct {
	duty.Latest
	Deps
	pinner  *Pinner
	metrics *metrics
	work    notify.Trigger
	// link is nil before the first try to reach NRI, and then points to its outcome.
	link atomic.Pointer[error]
	last atomic.Pointer[outcome]
	// warned holds the mistakes in pods' annotations that have had their Event.
	warned map[string]bool
}

// outcome is what one pass came to.
type outcome struct {
	snapshot *settings.Snapshot
	// since is when the first pass under this snapshot began.
	since time.Time
	// fault is why the kernel may not match the settings.
	fault duty.Health
	notes []string
	// left is what a wind-down or a release has yet to undo, apart from grants.
	left Leftovers
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps, work: notify.NewTrigger()}
	d.pinner = &Pinner{Grants: d.Grants, Runtime: d.Runtime, Files: NewFiles(d.FilesDir), Root: d.Root, Log: d.Log, Changed: d.work.Fire}
	d.metrics = newMetrics(d)
	d.Plugin.Connected, d.Plugin.Observe = d.setLink, d.metrics.observeHook
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return Name }

// Hooks answers the runtime.
func (d *Duty) Hooks() nri.Handler { return d.pinner }

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	if d.pinner.Writer == nil && !d.awaitCgroups(ctx) {
		return nil
	}
	d.link.Store(nil)
	// Hooks wait for a listing, since NRI alone would miss the grants of exited containers.
	listed := make(chan struct{})
	return duty.Together(ctx,
		func(ctx context.Context) error { return d.reconcile(ctx, sync.OnceFunc(func() { close(listed) })) },
		func(ctx context.Context) error {
			select {
			case <-ctx.Done():
			case <-listed:
				d.Plugin.Run(ctx)
			}
			return nil
		},
		d.guardFence, d.evict,
	)
}

// awaitCgroups returns false if ctx ends first.
func (d *Duty) awaitCgroups(ctx context.Context) bool {
	for {
		next, s := d.Settings.Next(), d.Settings.Get()
		writer, err := d.Cgroups()
		if err == nil {
			d.pinner.Writer = writer
			d.Update(func(status *duty.Status) { status.CgroupVersion = writer.Tree().CgroupVersion() })
			return true
		}
		d.publish(&outcome{snapshot: s, fault: duty.Unhealthy("CgroupsUnusable", err)})
		select {
		case <-ctx.Done():
			return false
		case <-next:
		case <-time.After(checkPeriod):
		}
	}
}

func (d *Duty) reconcile(ctx context.Context, onListed func()) error {
	var last outcome
	var policyErr, listErr error
	var listed, nextCheck time.Time
	for {
		nextSettings, podsChanged := d.Settings.Next(), d.Pods.Changed()
		s := d.Settings.Get()
		if s != last.snapshot {
			last, policyErr, listed, nextCheck = outcome{snapshot: s, since: time.Now()}, d.setRules(s), time.Time{}, time.Time{}
		}
		// Without hooks, anything that wakes this loop may mean a new container.
		blind := !d.hooked() && (s.Config.CPU.Enabled || s.Config.Resize.Enabled || d.Grants.WindingDown())
		if blind || !time.Now().Before(nextCheck) {
			if nextCheck = time.Now().Add(checkPeriod); listErr != nil || !d.Runtime.Holds(listed) {
				if listed, listErr = time.Now(), d.pinner.ListRuntime(ctx); listErr == nil {
					onListed()
				}
			}
		}
		notes, applyErr := d.pinner.Reconcile(ctx)
		o := outcome{snapshot: s, since: last.since, notes: notes, fault: firstFault(s, policyErr, listErr, applyErr)}
		if d.Grants.WindingDown() {
			undoCtx, cancel := context.WithTimeout(ctx, enforceTimeout) // the grants that are kept need this loop
			o.left = d.pinner.Undo(undoCtx, d.RestoreQuotas)
			cancel()
		} else if d.releases(s) && o.fault.Ready {
			o.left = d.pinner.Undo(ctx, d.RestoreQuotas)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err := d.pinner.Writer.SystemdError(); errors.As(err, new(*fault.Panic)) {
			return err
		} else if err != nil && s.Mode != config.Release { // which asks systemd itself
			o.notes = append(o.notes, fmt.Sprintf("systemd is not told of the cpusets, so each time that it undoes one the agent writes it again: %v", err))
		}
		d.publish(&o)
		d.warnOfMistakes()
		if len(o.left.Pending) > 0 && !slices.Equal(o.left.Pending, last.left.Pending) {
			d.work.Fire() // to see whether it is left still
		}
		if last = o; blind || listErr != nil || applyErr != nil || d.releases(s) && len(d.Status().Left) > 0 {
			nextCheck = time.Now().Add(retryPeriod)
		}
		select {
		case <-ctx.Done():
		case <-nextSettings:
		case <-podsChanged:
		case <-d.work:
		case <-time.After(time.Until(nextCheck)):
		}
		if !notify.Sleep(ctx, passPause) {
			return nil
		}
	}
}

func firstFault(s *settings.Snapshot, policyErr, listErr, applyErr error) duty.Health {
	switch {
	case policyErr != nil:
		return duty.Unhealthy("SettingsDoNotFit", policyErr)
	case s.Config.CPU.Enabled && s.AwaitsNode() && s.Mode != config.Release:
		return duty.Unhealthy("ReservationUnknown", errors.New("only the Node says how many CPUs are reserved, and the API server has not answered"))
	case listErr != nil:
		return duty.Unhealthy("RuntimeUnavailable", listErr)
	case applyErr != nil:
		return duty.Unhealthy("CgroupsNotApplied", applyErr)
	}
	return duty.Healthy
}

func (d *Duty) setLink(err error) {
	if was := d.link.Swap(&err); was != nil && (*was == nil) == (err == nil) {
		return
	}
	if err == nil {
		d.Log.Info("Connected to NRI", "socket", d.Plugin.Socket)
	} else {
		d.Log.Warn("No NRI; grants are applied through the CRI just after creation", "err", err)
	}
	d.work.Fire()
}

func (d *Duty) hooked() bool {
	link := d.link.Load()
	return link != nil && *link == nil
}

// guardFence has its own loop, so that a slow runtime never delays it.
func (d *Duty) guardFence(ctx context.Context) error {
	touched := notify.NewTrigger()
	watch := func(ctx context.Context) error {
		for warned := false; ; warned = true {
			if err := d.pinner.Writer.Watch(ctx, touched.Fire); err != nil && !warned {
				d.Log.Warn("Cannot watch the cpusets; a change to them is found within "+checkPeriod.String(), "err", err)
			}
			if !notify.Sleep(ctx, checkPeriod) {
				return nil
			}
		}
	}
	return duty.Together(ctx, watch, func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-touched:
			}
			passCtx, cancel := context.WithTimeout(ctx, time.Second)
			if d.pinner.Enforce(passCtx) != nil {
				d.work.Fire() // which reports it, if it lasts
			}
			cancel()
			notify.Sleep(ctx, passPause)
		}
	})
}
