package volumes

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// tick is how often the hardware and the drivers' periods are checked, while any driver is tracked.
const tick = time.Second

// CSINodes is the part of client-go's CSINodeInterface that a Keeper uses.
type CSINodes interface {
	kube.Source[*storagev1.CSINodeList]
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*storagev1.CSINode, error)
}

// StatusSink takes what a Keeper has to say on the Node.
type StatusSink interface {
	SetFeature(report.Feature, report.FeatureStatus)
	SetCondition(report.Condition)
}

// Parts are what a Keeper works with.
type Parts struct {
	NodeName string
	// Node must not block. Call Keeper.Wake when its result changes.
	Node        func() (*corev1.Node, bool)
	CSINodes    CSINodes
	CSIDrivers  kube.Source[*storagev1.CSIDriverList]
	Attachments kube.Source[*storagev1.VolumeAttachmentList]
	// Ask is Registry.Ask, and Hardware is Inventory.Count.
	Ask      func(ctx context.Context, driver string) (Count, error)
	Hardware func() (Hardware, error)
	Status   StatusSink
	Log      *slog.Logger
}

// Keeper reports every driver's count, and keeps those that its settings cover.
type Keeper struct {
	parts    Parts
	trigger  notify.Trigger
	settings atomic.Pointer[Settings]
	report   atomic.Pointer[[]report.VolumeDriver]
	owed     atomic.Pointer[[]string]
	writes   atomic.Int64

	// The rest belongs to Run.
	csiNode     *kube.Informer[*storagev1.CSINode]
	csiDrivers  *kube.Informer[*storagev1.CSIDriver]
	stopDrivers func()
	notBefore   time.Time
	answer      *storagev1.CSINode
	tracked     map[string]*tracker
	markPacer   kube.Pacer
	staleMarks  bool
}

// NewKeeper returns a Keeper that does nothing until Run.
func NewKeeper(parts Parts, settings Settings) *Keeper {
	k := &Keeper{parts: parts, trigger: notify.NewTrigger()}
	k.report.Store(&[]report.VolumeDriver{})
	k.Configure(settings)
	return k
}

// Configure replaces the settings.
func (k *Keeper) Configure(settings Settings) {
	k.settings.Store(&settings)
	k.Wake()
}

// Wake has the Keeper look again. It never blocks.
func (k *Keeper) Wake() { k.trigger.Fire() }

// Report returns the drivers, ordered by name. The caller must not change it.
func (k *Keeper) Report() []report.VolumeDriver { return *k.report.Load() }

// Writes counts the requests to change the CSINode, dry runs left out.
func (k *Keeper) Writes() int64 { return k.writes.Load() }

// Run works until ctx ends. It may be called again once it has returned.
func (k *Keeper) Run(ctx context.Context) {
	k.tracked, k.csiDrivers, k.stopDrivers = map[string]*tracker{}, nil, func() {}
	k.notBefore = time.Now().Add(notify.Jitter(k.settings.Load().StartJitter))
	k.csiNode = kube.NewInformer(k.parts.CSINodes, k.parts.NodeName, &storagev1.CSINode{}, k.Wake)
	k.Wake()
	defer k.csiNode.Start(ctx)()
	defer func() {
		k.stopDrivers()
		for _, t := range k.tracked {
			t.close()
		}
	}()
	for limit := time.Duration(0); k.trigger.Wait(ctx, limit); {
		k.sync(ctx)
		if limit = 0; len(k.tracked) > 0 || k.staleMarks {
			limit = tick
		}
	}
}

// pass is what one round of decisions rests on.
type pass struct {
	Settings
	node     *corev1.Node
	hardware func() (Hardware, error)
}

func (k *Keeper) sync(ctx context.Context) {
	p := pass{Settings: *k.settings.Load(), hardware: k.parts.Hardware}
	if p.tracks() && k.csiDrivers == nil {
		k.csiDrivers = kube.NewInformer(k.parts.CSIDrivers, "", &storagev1.CSIDriver{}, k.Wake)
		k.stopDrivers = k.csiDrivers.Start(ctx)
	}
	if p.Mode != config.Enforce {
		k.parts.Status.SetFeature(report.LiveVolumeLimits, finding(p.Mode, nil))
	}
	var known bool
	if p.node, known = k.parts.Node(); !known || !k.csiNode.Synced() || p.tracks() && !k.csiDrivers.Synced() {
		return
	}
	drivers := []report.VolumeDriver{}
	needed := map[string]bool{}
	csiNode := k.current()
	for _, entry := range csiNode.Spec.Drivers {
		d := report.VolumeDriver{Name: entry.Name, Count: countOf(entry).field()}
		var goal *goal
		if d.State, goal = k.goalFor(p, csiNode, entry.Name); goal != nil {
			needed[d.Name] = true
			d = k.reconcileDriver(ctx, p, *goal, csiNode, d)
			csiNode = k.current()
		}
		drivers = append(drivers, d)
	}
	for _, named := range p.Drivers {
		if !slices.ContainsFunc(drivers, func(d report.VolumeDriver) bool { return d.Name == named.Name }) {
			drivers = append(drivers, report.VolumeDriver{Name: named.Name, State: report.VolumeNotRegistered})
		}
	}
	for name, t := range k.tracked {
		if !needed[name] {
			t.close()
			delete(k.tracked, name)
		}
	}
	slices.SortFunc(drivers, func(a, b report.VolumeDriver) int { return cmp.Compare(a.Name, b.Name) })
	k.report.Store(&drivers)
	k.staleMarks = p.Mode == config.Release && k.dropStaleMarks(ctx, csiNode)
	k.owed.Store(new(markedDrivers(k.current())))
	publish(k.parts.Status, p.Mode, drivers)
}

// current returns the newest known CSINode, which is empty if the node has none.
func (k *Keeper) current() *storagev1.CSINode {
	watched, ok := k.csiNode.Get(k.parts.NodeName)
	switch {
	case !ok:
		return &storagev1.CSINode{}
	case k.answer != nil && kube.Behind(watched, k.answer):
		return k.answer
	}
	return watched
}

// goal is what to do with one driver's count.
type goal struct {
	period time.Duration
	slots  *Slots
	// restore gives the driver's own answer back, once.
	restore bool
	// byKubelet only checks the count, since the kubelet would undo a write.
	byKubelet bool
}

// goalFor returns nil for a count that is not Stowage's to change, and the state says why.
func (k *Keeper) goalFor(p pass, csiNode *storagev1.CSINode, name string) (report.VolumeState, *goal) {
	if p.tracks() {
		var declared time.Duration
		if object, ok := k.csiDrivers.Get(name); ok && object.Spec.NodeAllocatableUpdatePeriodSeconds != nil {
			declared = time.Duration(min(max(*object.Spec.NodeAllocatableUpdatePeriodSeconds, 10), 1<<30)) * time.Second
		}
		named, isNamed := p.driver(name)
		switch byKubelet := declared > 0 && p.kubeletRefreshes(p.node.Status.NodeInfo.KubeletVersion); {
		case byKubelet && named.Slots != nil:
			return report.VolumeKubeletRefreshes, &goal{period: declared, slots: named.Slots, byKubelet: true}
		case byKubelet:
			return report.VolumeKubeletRefreshes, nil
		case isNamed || declared > 0:
			return report.VolumeKept, &goal{period: cmp.Or(named.Period, declared, p.Period), slots: named.Slots}
		}
	}
	if _, marked := csiNode.Annotations[markPrefix+name]; marked && (p.Mode == config.Release || p.Mode == config.Enforce) {
		return report.VolumeReported, &goal{period: time.Minute, restore: true}
	}
	return report.VolumeReported, nil
}
