package admission

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// Charge returns what the scheduler counts for a pod. During a resize that is the larger size, and so never less than the kubelet counts.
func Charge(pod *corev1.Pod) corev1.ResourceList {
	charge := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true})
	charge[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return charge
}

// Unrequested returns what the pods that have not ended leave of allocatable. An amount may be negative.
func Unrequested(allocatable corev1.ResourceList, pods []*corev1.Pod) corev1.ResourceList {
	free := allocatable.DeepCopy()
	for _, pod := range pods {
		if Ended(pod) {
			continue
		}
		for name, amount := range Charge(pod) {
			if left, ok := free[name]; ok {
				left.Sub(amount)
				free[name] = left
			}
		}
	}
	return free
}
