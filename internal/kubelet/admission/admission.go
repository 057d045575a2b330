// Package admission predicts which of a node's pods its kubelet would reject. A kubelet that
// restarts admits every running pod again, and kills those that no longer match the Node.
package admission

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// Rejection is a pod that a restarted kubelet would kill, or for which it would kill another.
type Rejection struct {
	// Pod is NAMESPACE/NAME.
	Pod   string `json:"pod"`
	Cause string `json:"cause"`
}

// Ended reports whether a pod will never run again.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Admitted reports whether the kubelet has accepted a pod that has not ended.
func Admitted(pod *corev1.Pod) bool { return pod.Status.StartTime != nil && !Ended(pod) }

// Rejections goes through the admitted pods as the kubelet does, oldest first. next is the allocatable
// that the kubelet's files now yield. The kubelet may use either that or the Node's, so the lower counts.
func Rejections(node *corev1.Node, pods []*corev1.Pod, next corev1.ResourceList) []Rejection {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !Admitted(pod) || DeferralOf(pod) != NotDeferred })
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	room := newRoom(node.Status.Allocatable, afterPolicy(next, node, pods))
	var rejections []Rejection
	for _, pod := range pods {
		cause := selectorCause(pod, node)
		if cause == "" {
			cause = taintCause(pod, node)
		}
		if cause == "" {
			cause = room.take(pod)
		}
		if cause != "" {
			rejections = append(rejections, Rejection{pod.Namespace + "/" + pod.Name, cause})
		}
	}
	return rejections
}

func selectorCause(pod *corev1.Pod, node *corev1.Node) string {
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		if have, ok := node.Labels[key]; !ok || have != pod.Spec.NodeSelector[key] {
			return fmt.Sprintf("it selects the label %s=%s, which the Node lacks", key, pod.Spec.NodeSelector[key])
		}
	}
	if !Selects(pod, node) {
		return "its required node affinity does not match the Node"
	}
	return ""
}

func taintCause(pod *corev1.Pod, node *corev1.Node) string {
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		return ""
	}
	noExecute := func(t *corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute }
	// The API server stores a comparing toleration only where the cluster has that feature on.
	if taint, found := helpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, noExecute, true); found {
		return "it does not tolerate the Node's taint " + taint.ToString()
	}
	return ""
}
