package admission

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/workload"
)

// A kubelet admits pods by the allocatable of the Node in the API, not by its own. These are the Node's
// annotations for the chart's allocatable policy, which uses that to make up for the placeholder.
const (
	// WithheldAnnotation is the CPU that a kubelet may count for placeholders. While it is there, the policy
	// lets no kubelet raise allocatable CPU, nor lower it below its own amount plus this.
	WithheldAnnotation = "stowage.dev/withheld-cpu"
	// KubeletCPUAnnotation is the kubelet's own amount, while the Node shows another.
	KubeletCPUAnnotation = "stowage.dev/kubelet-allocatable-cpu"
)

// KubeletCPU returns the allocatable CPU that the kubelet reports, in thousandths.
func KubeletCPU(node *corev1.Node) int64 {
	if own, err := resource.ParseQuantity(node.Annotations[KubeletCPUAnnotation]); err == nil {
		return min(own.MilliValue(), node.Status.Capacity.Cpu().MilliValue())
	}
	return node.Status.Allocatable.Cpu().MilliValue()
}

// afterPolicy returns what the allocatable policy makes of a kubelet's next amounts.
// An annotation without a placeholder may have outlived the policy.
func afterPolicy(next corev1.ResourceList, node *corev1.Node, pods []*corev1.Pod) corev1.ResourceList {
	cpu, known := next[corev1.ResourceCPU]
	withheld, err := resource.ParseQuantity(node.Annotations[WithheldAnnotation])
	if !known || err != nil || !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Annotations[workload.PlaceholderAnnotation] == "true" }) {
		return next
	}
	withheld.Add(cpu)
	next = maps.Clone(next)
	next[corev1.ResourceCPU] = withheld
	return next
}
