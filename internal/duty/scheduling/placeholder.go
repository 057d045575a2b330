package scheduling

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

const (
	// startMilli is the size that the chart gives the placeholder, in thousandths of a CPU.
	startMilli = 200
	// idleMilli is its size once it runs and withholds nothing.
	idleMilli = 10
	// kubeletPeriod is the pause between two looks at what the kubelet has yet to do.
	kubeletPeriod = 2 * time.Second
	// longestTaint bounds the wait for a placeholder, so that an autoscaler does not give the node up.
	longestTaint = 10 * time.Minute
)

// task is what one pass knows of the node's placeholders. There are two while one replaces the other.
type task struct {
	settings             *settings.Snapshot
	node                 *corev1.Node
	placeholders, others []*corev1.Pod
	// usable is the CPU that pods can use, in thousandths.
	usable int64
	// needed is true if the kubelet offers more, and the rest is to be withheld.
	needed bool
}

// withholding is what the placeholder does.
type withholding struct {
	// milli is the size that the scheduler counts, and wanted the one that it should. refusal is why it cannot change.
	milli, wanted int64
	refusal       error
	recheck       time.Duration
}

// awaited is true while it lacks a size that it should have, and may yet get.
func (w *withholding) awaited() bool {
	return w.wanted > idleMilli && w.milli < w.wanted && w.refusal == nil
}

// recheckIn asks for another pass after wait, unless that is 0.
func (w *withholding) recheckIn(wait time.Duration) { w.recheck = notify.Sooner(w.recheck, wait) }

// sizing is a placeholder's size and the allocatable CPU that goes with it, in thousandths.
type sizing struct{ size, allocatable int64 }

// withhold gives each of the node's placeholders its size. usable is in thousandths.
func (d *Duty) withhold(ctx context.Context, s *settings.Snapshot, acts bool, usable int64, node *corev1.Node, pods []*corev1.Pod) (w withholding) {
	t := task{settings: s, node: node, usable: usable}
	for _, pod := range pods {
		switch {
		case admission.Ended(pod):
		case d.isPlaceholder(pod):
			t.placeholders = append(t.placeholders, pod)
		default:
			t.others = append(t.others, pod)
		}
	}
	w.recheckIn(d.replaceRejected(ctx, t))
	// An older kubelet would take the new size for its own at its next start, and kill a pod for it.
	if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err != nil || kubelet.LessThan(version.MajorMinor(1, 33)) {
		return w
	}
	t.needed = acts && admission.KubeletCPU(node)-usable > idleMilli && (d.HasPlaceholder || len(t.placeholders) > 0)
	if d.HasAllocatablePolicy {
		d.withholdUnderPolicy(ctx, t, &w)
	} else {
		d.withholdDeferred(ctx, t, &w)
	}
	if w.refusal != nil && !d.resizer.warned {
		d.Log.Warn("The placeholder cannot be resized, so the scheduler may hand out CPUs that pods cannot use", "err", w.refusal)
	}
	if d.resizer.warned = w.refusal != nil; w.awaited() { // the taint's time may run out
		w.recheckIn(kubeletPeriod)
	}
	return w
}

// sizeFor returns the size that leaves the scheduler the usable CPUs of allocatable.
func (d *Duty) sizeFor(allocatable int64, t task, w *withholding) int64 {
	size, yielding := d.limitForReplacement(sizing{allocatable - t.usable, allocatable}, t.others)
	w.recheckIn(yielding)
	w.recheckIn(d.scaleDown.recheck())
	return max(notWhole(size), idleMilli)
}

// setSize leaves a placeholder at its first size where a smaller one would slow its start, or be refused.
func (d *Duty) setSize(ctx context.Context, t task, pod *corev1.Pod, size int64, w *withholding) {
	if size == idleMilli && (pod.Status.Phase == corev1.PodPending || t.settings.KubeletPinsCPUs()) && sizeOf(pod) == startMilli {
		return
	}
	now, refusal := d.resizer.resize(ctx, pod, size)
	if w.milli, w.refusal = max(w.milli, now), cmp.Or(w.refusal, refusal); now != size {
		w.recheckIn(kubeletPeriod)
	}
}

func (d *Duty) isPlaceholder(pod *corev1.Pod) bool {
	return pod.Namespace == d.OwnPod.Namespace && pod.Annotations[workload.PlaceholderAnnotation] == "true" && ofDaemonSet(pod)
}

// notWhole keeps a kubelet that is switched to the static policy from giving the placeholder CPUs of its own.
func notWhole(milli int64) int64 {
	if milli%1000 == 0 {
		return milli - 1
	}
	return milli
}
