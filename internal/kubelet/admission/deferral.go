package admission

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/workload"
)

// DeferralLabel is the one label of a pod that a kubelet's admission reads and the scheduler does not. While it names
// another system than the node's, the kubelet defers every resize of the pod, and rejects it at its own next start.
const DeferralLabel = corev1.LabelOSStable

// Deferral is that label's value on a placeholder. The chart's status policy reads it too.
type Deferral string

const (
	// NotDeferred is the label's absence.
	NotDeferred Deferral = ""
	// Kept stays in the API when the kubelet rejects it, and for two hours after its deletion.
	Kept Deferral = "stowage-kept"
	// Unattended may fail, and stays for two minutes after its deletion.
	Unattended Deferral = "stowage-unattended"
)

// DeferralOf returns NotDeferred for any pod but a placeholder.
func DeferralOf(pod *corev1.Pod) Deferral {
	if value := Deferral(pod.Labels[DeferralLabel]); (value == Kept || value == Unattended) && pod.Annotations[workload.PlaceholderAnnotation] == "true" {
		return value
	}
	return NotDeferred
}
