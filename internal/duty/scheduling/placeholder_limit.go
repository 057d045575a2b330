package scheduling

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// replacementTime is how long room is left for the successor of a DaemonSet's pod.
const replacementTime = 30 * time.Second

// limitForReplacement cuts want's size to what the others leave while a DaemonSet replaces one of them. On a node that
// is requested beyond its allocatable the new pod would stay Pending or, if it is critical, preempt workloads.
func (d *Duty) limitForReplacement(want sizing, others []*corev1.Pod) (limited int64, lasts time.Duration) {
	stopping := slices.ContainsFunc(others, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && ofDaemonSet(pod) })
	if stopping {
		d.yield.requested = requestedCPU(others)
	}
	if stopping || d.yield.stopping {
		d.yield.until = time.Now().Add(replacementTime)
	}
	d.yield.stopping = stopping
	if left := time.Until(d.yield.until); left > 0 {
		return min(want.size, want.allocatable-d.yield.requested), left
	}
	return want.size, 0
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func requestedCPU(pods []*corev1.Pod) (milli int64) {
	for _, pod := range pods {
		milli += chargeOf(pod)
	}
	return milli
}
