package scheduling

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The scheduler hands out allocatable less the placeholder. Where both change, the step that
// takes room away comes first, since a waiting pod is bound the moment that there is too much.

const (
	// arrivalTime is how long after a pod's start more are expected.
	arrivalTime = 30 * time.Second
	// watchBackoff is the longest that a scheduler waits after an outage to resume a watch.
	// Until then it may see a later step on the pod and not the earlier one on the Node, or the reverse.
	watchBackoff = time.Minute
)

// arriving reports whether pods may be on their way, which a kubelet would reject if the placeholder grew into their room.
func arriving(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Status.StartTime == nil || time.Since(pod.Status.StartTime.Time) < arrivalTime
	})
}

// moveAllocatable makes the next step towards want's allocatable. It returns the size for that step, or
// 0 while the placeholders must be left alone, and a time after which it has more to do, or 0.
func (d *Duty) moveAllocatable(ctx context.Context, t task, want sizing) (size int64, wait time.Duration) {
	node, usable, placeholders := t.node, t.usable, t.placeholders
	now := node.Status.Allocatable.Cpu().MilliValue()
	size, next := want.size, allocatable{milli: want.allocatable}
	falls, risesBehind := next.milli < now, next.milli > now && size > idleMilli
	twoSteps := risesBehind || falls && slices.ContainsFunc(placeholders, hasGrown)
	if left := time.Until(d.lastOutage.Add(watchBackoff)); twoSteps && left > 0 {
		return 0, left
	}
	// A kubelet is known to be static before it has written its amount.
	static := t.settings.KubeletPinsCPUs()
	switch {
	case falls && d.allocatable.backsOff(), (falls || static) && !d.kubeletHasAdmitted(ctx, now-usable, placeholders):
		return 0, kubeletPeriod
	case risesBehind:
		// No pod may request more than its node has, and a kubelet that has yet to see the last step may refuse for good.
		if lag := time.Until(d.allocatable.written.Add(kubeletLag)); lag > 0 {
			return 0, lag
		}
		size = min(size, notWhole(now))
		if !slices.ContainsFunc(placeholders, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && sizeOf(pod) >= size }) {
			next.milli = now
		} else if size < want.size {
			next.milli = usable + size
		}
	}
	for _, pod := range placeholders {
		if size > idleMilli || hasGrown(pod) {
			next.withheld += max(size, chargeOf(pod))
		}
	}
	// An answer serves one write, since the kubelet may restart again.
	if falls || !static {
		clear(d.probes)
	}
	if wait = d.allocatable.publish(ctx, node, next); wait > 0 && (size > idleMilli || falls) {
		return 0, wait
	}
	return size, wait
}

// kubeletHasAdmitted reports whether allocatable can fall without costing a pod its place. A kubelet writes its
// Node before it admits its pods again, and answers a resize only afterwards, so this asks for a slight one.
func (d *Duty) kubeletHasAdmitted(ctx context.Context, excess int64, placeholders []*corev1.Pod) bool {
	admitted := true
	for _, pod := range placeholders {
		if !hasGrown(pod) {
			continue
		}
		probe, asked := d.probes[pod.UID]
		if !asked {
			for probe = max(excess, idleMilli) + 1; probe != notWhole(probe) || probe == sizeOf(pod) || probe == allocatedTo(pod); {
				probe++
			}
			d.probes[pod.UID] = probe
		}
		if _, declined := resizePending(pod); sizeOf(pod) == probe && (allocatedTo(pod) == probe || declined) {
			continue
		}
		if admitted = false; sizeOf(pod) != probe && pod.DeletionTimestamp == nil {
			if _, refusal := d.resizer.resize(ctx, pod, probe); refusal != nil {
				_ = d.resizer.replace(ctx, pod, false) // the next pass tries again
			}
		}
	}
	return admitted
}

// hasGrown is false for a placeholder at either size that it has on any node.
func hasGrown(pod *corev1.Pod) bool {
	charge := chargeOf(pod)
	return charge > idleMilli && charge != startMilli
}

// probes holds the size that each placeholder was asked to take.
type probes map[types.UID]int64
