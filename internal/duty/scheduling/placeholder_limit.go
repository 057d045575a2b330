package scheduling

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/kubelet/admission"
)

// replacementTime is how long room is left for the successor of a DaemonSet's pod.
const replacementTime = 30 * time.Second

// limitForReplacement cuts size to what the others leave while a DaemonSet replaces one of them. On a node that
// is requested beyond its allocatable the new pod would stay Pending or, if it is critical, preempt workloads.
func (d *Duty) limitForReplacement(size int64, node *corev1.Node, others []*corev1.Pod) (limited int64, lasts time.Duration) {
	stopping := slices.ContainsFunc(others, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && ofDaemonSet(pod) })
	if stopping {
		d.yield.milli = unrequested(node.Status.Allocatable.Cpu().MilliValue(), others)
	}
	if stopping || d.yield.stopping {
		d.yield.until = time.Now().Add(replacementTime)
	}
	d.yield.stopping = stopping
	if left := time.Until(d.yield.until); left > 0 {
		return min(size, d.yield.milli), left
	}
	return size, 0
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func unrequested(milli int64, pods []*corev1.Pod) int64 {
	free := admission.Unrequested(corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(milli)}, pods)
	return free.Cpu().MilliValue()
}
