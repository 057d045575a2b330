package scheduling

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/notify"
)

// rejectionTime is how long a placeholder must look rejected before it is replaced.
const rejectionTime = 30 * time.Second

// replaceRejected does the DaemonSet's work where the chart's status policy hides a failure from it: for a placeholder
// that the kubelet has not admitted, and a grown one that it has stopped. It returns the time after which it has more to do, or 0.
func (d *Duty) replaceRejected(ctx context.Context, t task) (wait time.Duration) {
	last := d.rejectedSince
	d.rejectedSince = map[types.UID]time.Time{}
	for _, pod := range t.placeholders {
		admitted := admission.Admitted(pod)
		if pod.DeletionTimestamp != nil || admitted && (!hasGrown(pod) || pod.Status.Phase != corev1.PodRunning || d.runs(string(pod.UID))) {
			continue
		}
		since := cmp.Or(last[pod.UID], time.Now())
		if since.Before(d.lastOutage) {
			since = d.lastOutage
		}
		d.rejectedSince[pod.UID] = since
		left := time.Until(since.Add(rejectionTime))
		wait = notify.Sooner(wait, max(left, kubeletPeriod))
		// The next pass tries again.
		switch {
		case left > 0:
		case admitted:
			_ = d.resizer.evict(ctx, pod)
		default: // the kubelet may be down, and would then never finish a deletion
			_ = d.resizer.replace(ctx, pod, false)
		}
	}
	return wait
}
