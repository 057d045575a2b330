// Package images is the agent's duty for images: it collects unused ones, keeps
// listed ones warm, and shows kept ones as pinned through the gate.
package images

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/duty/images/warm"
	"stowage.dev/stowage/internal/fault"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/queue"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// Gate is the pull gate. Its methods return gateapi.ErrNoGate on a node without one.
type Gate interface {
	Status(context.Context) (gateapi.Status, error)
	StatusWithAsked(context.Context) (gateapi.Status, error)
	Keep(context.Context, gateapi.Keep) error
	Hide(context.Context, gateapi.Hide) error
	PrePull(context.Context, *runtimeapi.PullImageRequest) (string, error)
}

// Snapshot is the duty's part of a settings.Snapshot.
type Snapshot struct {
	Generation uint64
	// Settings has the effective mode.
	Settings config.Settings
	Kubelet  kubelet.Config
	// KubeletUnknown means that Kubelet, and each setting taken from it, is only the default.
	KubeletUnknown bool
	// KubeletPulled is kubelet.Kubelet.HasPulled, or nil.
	KubeletPulled func(refs ...string) bool
}

// SnapshotsOf returns a function for Deps.Snapshot.
func SnapshotsOf(store *settings.Store) func() (Snapshot, <-chan struct{}) {
	return func() (Snapshot, <-chan struct{}) {
		next, s := store.Next(), store.Get()
		snapshot := Snapshot{Generation: s.Generation, Settings: s.Config, Kubelet: kubelet.Defaults(), KubeletUnknown: s.Kubelet == nil}
		snapshot.Settings.Mode = s.Mode
		if s.Kubelet != nil {
			snapshot.Kubelet, snapshot.KubeletPulled = s.Kubelet.Config, s.Kubelet.HasPulled
		}
		return snapshot, next
	}
}

func (s Snapshot) kubeletPulled(img imagegc.Image) bool {
	return s.KubeletPulled != nil && s.KubeletPulled(append([]string{img.ID}, img.Digests...)...)
}

func (s Snapshot) active() bool {
	return s.Settings.Collection.Enabled && s.Settings.Mode != config.Release
}

// Deps is what the duty works with.
type Deps struct {
	Store Store
	Gate  Gate
	// Snapshot also returns a channel that the next change closes.
	Snapshot func() (Snapshot, <-chan struct{})
	// Pods returns the pods last seen on this node, and whether that list is current.
	Pods  func() ([]*corev1.Pod, bool)
	Node  func() (*corev1.Node, bool)
	Event func(eventType, reason, message string)
	// PodsChanged returns a channel that the next change to a pod closes.
	PodsChanged func() <-chan struct{}
	// Quiet reports that no container has come since the last listing.
	Quiet func() bool
	// Ledger is the file that keeps ages, and WarmRecord the one that lists private images.
	Ledger, WarmRecord string
	Metrics            prometheus.Registerer
	Log                *slog.Logger
}

// Duty does nothing until Run.
type Duty struct {
	duty.Latest
	deps    Deps
	metrics *metrics
	warmer  *warm.Warmer
	queue   *queue.Queue[string] // for pre-pulls without a gate

	// mu is held for reading while collector is in use. It is nil while the duty is off.
	mu        sync.RWMutex
	collector *imagegc.Collector

	started, pulled notify.Signal
	last            atomic.Pointer[imagegc.Report]
	guarded         atomic.Pointer[guarded]
	// seenPulled holds what the gate has lately seen the runtime return from a pull.
	seenPulled atomic.Pointer[[]string]
}

// New registers the duty's metrics.
func New(deps Deps) *Duty {
	d := &Duty{deps: deps, queue: queue.New[string](gateapi.Limits{})}
	_, noLedger := os.Stat(deps.Ledger)
	d.warmer = warm.New(warm.Parts{
		Store: deps.Store, Gate: deps.Gate, Pull: d.prePull, Record: deps.WarmRecord, Inherits: noLedger == nil, Guarded: d.setGuarded, Log: deps.Log,
	})
	d.metrics = newMetrics(deps.Metrics, d)
	d.SetHealth(duty.Healthy)
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return string(config.DutyImages) }

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	return duty.Together(ctx, duty.Endless(d.watch), duty.Endless(d.collect), duty.Endless(d.pin), duty.Endless(d.warm))
}

// Status implements duty.Duty.
func (d *Duty) Status() duty.Status {
	status := d.Latest.Status()
	status.Would = duty.Would(config.DutyImages, d.would())
	if snapshot, _ := d.deps.Snapshot(); snapshot.Settings.Mode == config.Release {
		if g := d.guarded.Load(); g == nil || g.generation != snapshot.Generation || g.err != nil {
			status.Left = append(slices.Clone(status.Left), "private images that were kept warm are not removed yet")
		}
	}
	return status
}

// Report adds nothing, since Images has a route of its own.
func (*Duty) Report(*report.Status) {}

// watch keeps a collector for as long as the duty is on.
func (d *Duty) watch(ctx context.Context) {
	for ctx.Err() == nil {
		snapshot, changed := d.deps.Snapshot()
		if snapshot.active() {
			d.watchWhileOn(ctx)
			continue
		}
		// Uses go unseen from here on, so the ages would become too high.
		var left []string
		wait := forever
		if err := host.RemoveFile(d.deps.Ledger); err != nil {
			d.deps.Log.Warn("Could not remove the image ages", "err", err)
			left, wait = []string{"the image ages are still stored"}, longestPeriod
		}
		d.Update(func(s *duty.Status) { s.Generation, s.Left = snapshot.Generation, left })
		pause(ctx, wait, changed, nil)
	}
}

func (d *Duty) watchWhileOn(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer fault.Recover(ctx)
		d.followWhileOn(ctx)
		cancel()
	}()
	collector := imagegc.New(d.deps.Store, imagegc.Options{Ledger: d.deps.Ledger, Uses: d.uses, Pulled: d.wasPulled, Quiet: d.deps.Quiet, Log: d.deps.Log})
	d.setCollector(collector)
	defer d.setCollector(nil)
	d.started.Notify()
	collector.Watch(context.WithValue(ctx, watching{}, true))
}

func (d *Duty) setCollector(c *imagegc.Collector) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.collector = c
	d.last.Store(nil)
}

// followWhileOn returns when the duty is switched off, or ctx ends.
func (d *Duty) followWhileOn(ctx context.Context) {
	for ctx.Err() == nil {
		snapshot, changed := d.deps.Snapshot()
		if !snapshot.active() {
			return
		}
		d.Update(func(s *duty.Status) { s.Generation, s.Left = snapshot.Generation, nil })
		pause(ctx, forever, changed, nil)
	}
}

const forever = time.Duration(1<<63 - 1)

// pause returns when ctx ends, the time is up or a channel closes, and reports whether the time was up.
func pause(ctx context.Context, d time.Duration, a, b <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
		return true
	case <-a:
	case <-b:
	}
	return false
}
