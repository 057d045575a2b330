package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Resource is the extended resource. A pod requests as much of it as it needs CPUs that are granted together.
const Resource corev1.ResourceName = "stowage.dev/exclusive-cpus"

func requestOf(pod *corev1.Pod) int64 {
	asks := func(c corev1.Container) bool { _, found := c.Resources.Requests[Resource]; return found }
	if admission.Ended(pod) || !slices.ContainsFunc(pod.Spec.Containers, asks) && !slices.ContainsFunc(pod.Spec.InitContainers, asks) {
		return 0
	}
	amount := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})[Resource]
	return amount.Value()
}

func requested(pods []*corev1.Pod) (sum int64) {
	for _, pod := range pods {
		sum += requestOf(pod)
	}
	return sum
}

// Offer returns the capacity of Resource, and the largest grant that fits beside the bound pods. It changes state.
//
// The capacity is the sum of that grant and what the pods request. But the scheduler reuses the request of a pod that has
// gone before the agent can write, so the capacity is lowered beforehand to what will hold without the pods that are leaving.
// stopped reports whether a pod's containers have all ended for good.
func Offer(state *placement.State, pods []*corev1.Pod, stopped func(uid string) bool) (capacity int64, largest int) {
	if state == nil {
		return requested(pods), 0
	}
	var staying, leaving []*corev1.Pod
	for _, pod := range slices.SortedFunc(slices.Values(pods), grants.ByTurn) {
		if pod.DeletionTimestamp != nil && !admission.Ended(pod) || stopped(workload.RuntimeUID(pod)) {
			leaving = append(leaving, pod)
		} else if admission.Ended(pod) {
			state.Remove(workload.RuntimeUID(pod))
		} else {
			staying = append(staying, pod)
		}
	}
	later := state.Clone()
	for _, pod := range leaving {
		later.Remove(workload.RuntimeUID(pod))
	}
	largest = roomBeside(state, staying)
	if capacity = requested(pods) + int64(largest); requested(leaving) > 0 {
		capacity = min(capacity, requested(staying)+int64(roomBeside(later, staying)))
	}
	return max(capacity, requested(pods)), largest
}

// roomBeside returns the largest grant that fits once the pods that have yet to start hold theirs.
func roomBeside(state *placement.State, pods []*corev1.Pod) int {
	for _, pod := range pods {
		uid := workload.RuntimeUID(pod)
		if _, placed := state.Placement(uid); !placed && pod.Status.Phase == corev1.PodPending && workload.MayBePinned(pod) {
			demand := workload.Demand(pod)
			demand.UID = uid
			_, _ = state.Place(demand) // one that does not fit waits, and takes nothing
		}
	}
	return state.LargestGrant()
}
