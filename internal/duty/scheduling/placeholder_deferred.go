package scheduling

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kubelet/admission"
)

// Without the allocatable policy, no kubelet may ever count the placeholder's size. So it grows only
// under admission.DeferralLabel. The chart's status policy keeps such a pod in the API, where the
// scheduler counts it, even once the kubelet has rejected or stopped it.

const (
	// jointDeletion is the most time between the deletions of the two pods when Stowage leaves a node.
	jointDeletion = time.Minute
	// longestKept is a little less than the status policy's limit.
	longestKept = 110 * time.Minute
)

func (d *Duty) withholdDeferred(ctx context.Context, t task, w *withholding) {
	kubelets := admission.KubeletCPU(t.node)
	w.recheckIn(d.allocatable.publish(ctx, t.node, allocatable{milli: kubelets})) // an allocatable policy may have been removed
	d.leaves = d.leaves || slices.ContainsFunc(t.others, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && pod.Namespace == d.OwnPod.Namespace && pod.Name == d.OwnPod.Name
	})
	unwanted := false
	if w.wanted = idleMilli; t.needed {
		unwanted = d.scaleDown.isBlocked(ctx, t.node, sizing{kubelets - t.usable, kubelets}, kubelets, t.others)
		w.wanted = d.sizeFor(kubelets, t, w)
	}
	var live, deleted []*corev1.Pod
	for _, pod := range t.placeholders {
		if pod.DeletionTimestamp == nil {
			live = append(live, pod)
		} else if isDeferred(pod) {
			deleted = append(deleted, pod)
		}
	}
	for _, pod := range t.placeholders {
		if wait := d.untilShrink(t, pod); wait > 0 && sizeOf(pod) > w.wanted {
			w.milli = sizeOf(pod)
			w.recheckIn(wait)
			return
		}
	}
	// Cluster Autoscaler does not count a pod that has outlasted its deletion, and the scheduler does.
	deletedWithholds := unwanted && slices.ContainsFunc(deleted, func(pod *corev1.Pod) bool { return time.Since(pod.DeletionTimestamp.Time) < longestKept })
	hasSize := func(pod *corev1.Pod) bool { return sizeOf(pod) >= w.wanted }

	for _, pod := range live {
		switch {
		case deletedWithholds:
			d.setDeferredSize(ctx, t, pod, idleMilli, w)
		case unwanted && len(deleted) == 0 && isDeferred(pod) && hasSize(pod):
			w.milli, w.refusal = max(w.milli, sizeOf(pod)), cmp.Or(w.refusal, d.resizer.evict(ctx, pod))
			w.recheckIn(kubeletPeriod)
		default:
			d.setDeferredSize(ctx, t, pod, w.wanted, w)
		}
	}
	for _, pod := range deleted {
		size := w.wanted
		if len(live) == 0 { // its successor needs room
			size = max(min(size, kubelets-requestedCPU(t.others)-startMilli), size-startMilli, idleMilli)
		} else if !deletedWithholds && slices.ContainsFunc(live, hasSize) {
			size = idleMilli
		}
		d.setDeferredSize(ctx, t, pod, size, w)
	}
}

// untilShrink returns how long the scheduler may yet be unaware of a lower allocatable, or 0.
func (d *Duty) untilShrink(t task, pod *corev1.Pod) time.Duration {
	switch {
	case !isDeferred(pod) || d.leaves || t.settings.Mode != config.Enforce || time.Now().Before(d.yield.until):
		return 0
	case t.settings.KubeletPinsCPUs() && d.runs(string(pod.UID)):
		// A kubelet is known to be static before it has written its amount, and rejects the pod only afterwards.
		return kubeletPeriod
	}
	return max(time.Until(d.lastOutage.Add(watchBackoff)), 0)
}

// setDeferredSize makes one write. The label comes before a size that would matter to a kubelet, and goes after it.
func (d *Duty) setDeferredSize(ctx context.Context, t task, pod *corev1.Pod, size int64, w *withholding) {
	now, want := admission.DeferralOf(pod), admission.Kept
	switch {
	case max(size, sizeOf(pod)) <= startMilli:
		want = admission.NotDeferred
	case size <= startMilli:
		want = now
	case d.leaves && (pod.DeletionTimestamp == nil || time.Since(pod.DeletionTimestamp.Time) < jointDeletion):
		// If it outlasted a fall of allocatable, the next agent's pod would preempt a workload.
		want = admission.Unattended
	}
	if want == now {
		d.setSize(ctx, t, pod, size, w)
		return
	}
	w.milli = max(w.milli, sizeOf(pod))
	w.recheckIn(kubeletPeriod)
	// Only a container's end shows that the kubelet has rejected its pod.
	if now != admission.NotDeferred || pod.Status.Phase == corev1.PodRunning {
		w.refusal = cmp.Or(w.refusal, d.resizer.label(ctx, pod, want))
	}
}

func isDeferred(pod *corev1.Pod) bool { return admission.DeferralOf(pod) != admission.NotDeferred }
