package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Allocated returns a Guaranteed pod with the sizes that the kubelet has accepted.
func Allocated(spec *corev1.Pod) *corev1.Pod {
	accepted := *spec
	accepted.Spec.InitContainers = withAllocated(spec.Spec.InitContainers, spec.Status.InitContainerStatuses)
	accepted.Spec.Containers = withAllocated(spec.Spec.Containers, spec.Status.ContainerStatuses)
	return &accepted
}

func withAllocated(containers []corev1.Container, statuses []corev1.ContainerStatus) []corev1.Container {
	containers = slices.Clone(containers)
	for _, status := range statuses {
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if i >= 0 && len(status.AllocatedResources) > 0 {
			containers[i].Resources = corev1.ResourceRequirements{Requests: status.AllocatedResources, Limits: status.AllocatedResources}
		}
	}
	return containers
}
