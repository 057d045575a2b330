package nri

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// longestStall is a pod's default grace period.
const longestStall = 30 * time.Second

// StallError says why a plugin does not connect now.
type StallError struct{ until time.Time }

func (e StallError) Error() string {
	return fmt.Sprintf("a pod may take until %s to stop, and the runtime would start no container until then if a plugin connected to NRI now",
		e.until.UTC().Format(time.RFC3339))
}

// Stall returns a StallError if a new plugin could halt the node for long. containerd has it wait for every container that
// is being stopped, and has all later calls wait for the plugin. Other agents, which have the account of the
// agent's own pod, make way at once. own is nil outside a pod.
func Stall(pods []*corev1.Pod, own *corev1.Pod) error {
	runs := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	for _, pod := range pods {
		if own != nil && pod.Namespace == own.Namespace && pod.Spec.ServiceAccountName == own.Spec.ServiceAccountName {
			continue
		}
		// The time of a deletion is the end of its grace period.
		if pod.DeletionTimestamp != nil && time.Until(pod.DeletionTimestamp.Time) > longestStall &&
			slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), runs) {
			return StallError{pod.DeletionTimestamp.Time}
		}
	}
	return nil
}
