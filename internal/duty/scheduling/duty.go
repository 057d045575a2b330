// Package scheduling is the duty that tells the stock scheduler what fits on this node. A placeholder pod
// withholds the CPUs that no pod can use, and an extended resource shows the room for grants.
package scheduling

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const (
	writeTimeout = 15 * time.Second
	// passPause joins a burst of changes into one pass.
	passPause = 20 * time.Millisecond
)

// Deps is what the duty works with.
type Deps struct {
	// Settings returns the snapshot in force, and a channel that the next one closes.
	Settings func() (*settings.Snapshot, <-chan struct{})
	Grants   *grants.Manager
	Node     *kube.NodeWatcher
	Pods     *kube.PodCache
	API      *kube.Client
	// OwnPod is the agent's, and in the placeholder's namespace. HasPlaceholder is true if one is to come.
	OwnPod         types.NamespacedName
	HasPlaceholder bool
	// HasAllocatablePolicy is true if the API server acts on admission.WithheldAnnotation.
	HasAllocatablePolicy bool
	// DevicePlugins is the kubelet's folder of that name.
	DevicePlugins string
	Metrics       prometheus.Registerer
	Log           *slog.Logger
}

// Duty keeps the placeholder's size and the extended resource current, and writes nothing while they are.
type Duty struct {
	duty.Latest
	Deps
	nodeChanged notify.Trigger
	largest     prometheus.Gauge
	started     time.Time
	offer       offerWriter
	allocatable allocatableWriter
	probes      probes
	resizer     resizer
	scaleDown   scaleDown
	// lastOutage is when the API server was last out of reach, or may have been.
	lastOutage time.Time
	// vacantSince is zero unless the node needs a placeholder and is without one, or soon will be.
	vacantSince time.Time
	// endedKubelet is the one that was seen to end, for as long as its restart lasts.
	endedKubelet atomic.Pointer[kubelet.Kubelet]
	// leaves is true once the agent's own pod has been deleted.
	leaves bool
	// runs reports whether a pod has a container in the runtime.
	runs          func(uid string) bool
	rejectedSince map[types.UID]time.Time
	// yield is the CPU that the other pods requested when a DaemonSet began to replace one.
	yield struct {
		requested int64
		until     time.Time
		// stopping is true if the last pass saw the old pod, so that the time counts from its end.
		stopping bool
	}
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps, nodeChanged: notify.NewTrigger(), started: time.Now(), probes: probes{}}
	d.lastOutage = d.started
	d.allocatable = allocatableWriter{node: d.Node, log: d.Log}
	d.offer = offerWriter{node: d.Node, marker: filepath.Join(d.DevicePlugins, markerName), budget: rate.NewLimiter(rate.Every(offerGap), offerBurst)}
	d.resizer.api, d.runs = d.API, d.Grants.Runs
	d.scaleDown = scaleDown{nodeGroups: d.API.NodeGroups, log: d.Log}
	d.largest = promauto.With(d.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "stowage_largest_grant_cpus", Help: "The most exclusive CPUs that one more container could get.",
	})
	d.Node.OnChange(func(*corev1.Node) { d.nodeChanged.Fire() })
	d.Update(func(status *duty.Status) { status.Health, status.HoldsTaint = duty.Healthy, d.HasPlaceholder })
	return d
}

// Name implements duty.Duty.
func (*Duty) Name() string { return string(config.DutyScheduling) }

// Report implements duty.Duty.
func (*Duty) Report(*report.Status) {}

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	if d.HasAllocatablePolicy {
		return duty.Together(ctx, d.reconcile, d.watchKubelet)
	}
	return d.reconcile(ctx)
}

func (d *Duty) reconcile(ctx context.Context) error {
	for {
		podsChanged, grantsChanged := d.Pods.Changed(), d.Grants.Changed()
		s, nextSettings := d.Settings()
		var due <-chan time.Time
		if wait := d.pass(ctx, s); wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-ctx.Done():
		case <-nextSettings:
		case <-podsChanged:
		case <-grantsChanged:
		case <-d.nodeChanged:
		case <-due:
		}
		if !notify.Sleep(ctx, passPause) {
			return nil
		}
	}
}

// pass returns the time after which it has more to do, or 0.
func (d *Duty) pass(ctx context.Context, s *settings.Snapshot) (wait time.Duration) {
	next := duty.Status{Generation: s.Generation, Health: duty.Healthy}
	defer d.Update(func(status *duty.Status) { *status = next })

	if !d.Pods.Live() {
		d.lastOutage = time.Now()
	}
	node, seen := d.Node.Get()
	view := d.Grants.ViewOf("")
	releases := s.Mode == config.Release
	// Until the CPU duty has taken these settings up, the Node keeps what an earlier agent wrote.
	acts := s.Mode == config.Enforce && s.Config.CPU.Enabled && !slices.Contains(s.Config.DisabledDuties, config.DutyScheduling)
	unknown := func() time.Duration {
		if next.HoldsTaint = d.HasPlaceholder && acts; releases {
			next.LeftInCluster = []string{"the Node and its pods are not known"}
		}
		return time.Second
	}
	if !seen || !d.Pods.Synced() || acts && (!view.Listed || view.Rules.Mode != config.Enforce || view.Rules.Release) {
		return unknown()
	}
	pods := d.Pods.List()

	// A kubelet may restart during an outage, so the placeholder follows the last known pods.
	excess := excessOf(s, view.Rules, node)
	withheld := d.withhold(ctx, s, acts && !view.Rules.KubeletPinsCPUs && !s.HandsBack, excess.usable, node, pods)
	if !d.Pods.Live() {
		return notify.Sooner(unknown(), withheld.recheck)
	}
	next.Conditions = []report.Condition{excess.condition(withheld)}
	next.HoldsTaint = d.HasPlaceholder && withheld.awaited() && time.Since(d.started) < longestTaint
	if s.Mode == config.Observe && excess.milli > 0 && d.HasPlaceholder {
		next.Would = duty.Would(config.DutyScheduling, []string{fmt.Sprintf("keep the scheduler from handing out %s CPUs that pods cannot use", milliCPUs(excess.milli))})
	}

	capacity, largest := requested(pods), 0
	if acts && view.Rules.Policy.Static {
		capacity, largest = Offer(d.Grants.State(), pods, d.Grants.Stopped)
	}
	d.largest.Set(float64(largest))
	offerWait, err := d.offer.publish(ctx, capacity)
	if err != nil && ctx.Err() == nil {
		d.Log.Warn("Could not publish the room for grants; will try again", "err", err)
	}
	if releases {
		next.LeftInCluster, next.Notes = left(node, capacity, offerWait > 0, withheld)
	}
	return notify.Sooner(offerWait, withheld.recheck)
}

func left(node *corev1.Node, capacity int64, unwritten bool, withheld withholding) (inCluster, notes []string) {
	if unwritten {
		inCluster = append(inCluster, "the Node offers "+string(Resource))
	} else if capacity > 0 {
		notes = append(notes, fmt.Sprintf("once the pods that request %s have ended, run `kubectl patch node %s --subresource=status -p '%s'`", Resource, node.Name, offerPatch(0, 0)))
	}
	if withheld.milli > idleMilli && withheld.refusal == nil {
		inCluster = append(inCluster, "the placeholder withholds CPUs")
	}
	if _, found := node.Annotations[admission.WithheldAnnotation]; found && withheld.refusal == nil {
		inCluster = append(inCluster, "the Node has the annotation "+admission.WithheldAnnotation)
	}
	return inCluster, notes
}
