package scheduling

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kubelet/admission"
)

// successorTime is how long a node may be about to lack its placeholder before allocatable is lowered
// in its place. It is well within the chart's preStop pause, during which the scheduler counts the old one.
const successorTime = 2 * time.Second

// isVacant reports whether no placeholder runs but those that the kubelet is stopping.
// A kubelet that does so is past admitting its pods.
func isVacant(placeholders []*corev1.Pod) bool {
	return !slices.ContainsFunc(placeholders, func(pod *corev1.Pod) bool {
		return admission.Admitted(pod) && (pod.DeletionTimestamp == nil || pod.Status.ObservedGeneration < pod.Generation)
	})
}

// vacancyLasts returns true once vacant has held for successorTime, and before that the time left.
func (d *Duty) vacancyLasts(vacant bool) (bool, time.Duration) {
	if !vacant || d.vacantSince.Before(d.lastOutage) {
		d.vacantSince = time.Time{}
	}
	if !vacant {
		return false, 0
	}
	d.vacantSince = cmp.Or(d.vacantSince, time.Now())
	left := max(successorTime-time.Since(d.vacantSince), 0)
	return left == 0, left
}

// lowerForVacancy leaves the scheduler the usable CPUs and, on a full node, room for the next placeholder.
// It returns the time after which it has more to do, or 0.
func (d *Duty) lowerForVacancy(ctx context.Context, t task) time.Duration {
	node, usable, placeholders, others := t.node, t.usable, t.placeholders, t.others
	// While the kubelet counts the old one, it would reject a pod that is on its way.
	if slices.ContainsFunc(placeholders, hasGrown) && slices.ContainsFunc(slices.Concat(placeholders, others), func(pod *corev1.Pod) bool { return !admission.Admitted(pod) }) {
		return 0
	}
	requested := requestedCPU(others)
	if time.Now().Before(d.yield.until) {
		requested = max(requested, d.yield.requested)
	}
	// If another pod takes the room, no more is made.
	room := min(node.Status.Allocatable.Cpu().MilliValue(), requested+startMilli)
	next := allocatable{milli: min(max(usable, requested, room), admission.KubeletCPU(node))}
	wait := d.allocatable.publish(ctx, node, next)
	if wait > 0 {
		return wait
	}
	// A kubelet that started now would count the old one, and fail pods for it.
	for _, pod := range placeholders {
		if !hasGrown(pod) {
			continue
		}
		if lag := time.Until(d.allocatable.written.Add(kubeletLag)); lag > 0 {
			return lag
		}
		if d.resizer.replace(ctx, pod, false) != nil {
			wait = kubeletPeriod
		}
	}
	return wait
}
