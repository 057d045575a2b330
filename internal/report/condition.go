package report

import corev1 "k8s.io/api/core/v1"

// The conditions other than those of features.
const (
	// ReadyCondition is true while the agent does all that its settings ask.
	ReadyCondition = "StowageReady"
	// ReservedCondition has the reserved CPUs as its message and their source as its reason.
	ReservedCondition = Prefix + "reserved-cpus"
	// ExcessAllocatableCondition is true while the scheduler may hand out more CPUs than pods can use.
	ExcessAllocatableCondition = Prefix + "excess-allocatable"
	// RuntimeLayoutCondition is false while a runtime's use of cgroups keeps a container from its grant.
	RuntimeLayoutCondition = Prefix + "runtime-layout"
	// ImagesKeptCondition is true while the kubelet spares the images that the settings keep.
	ImagesKeptCondition = Prefix + "images-kept"
	// GuardCondition is true while a guard on the host stands in for an absent agent.
	GuardCondition = Prefix + "guard"
	// TuningCondition is true while the agent has changed interrupts, power settings or the host's services as asked.
	TuningCondition = Prefix + "host-tuning"
	// MigrationCondition is true while Stowage holds policies that it has taken over from the kubelet.
	MigrationCondition = Prefix + "migration"
	// VolumeCountsCondition has each CSI driver's count in its message.
	VolumeCountsCondition = Prefix + "volume-counts"
	// DeclaredCondition says whether status.declaredFeatures holds the features, and why.
	DeclaredCondition = Prefix + "declared-features"
	// TopologyCondition says whether the agent keeps the node's NodeResourceTopology, and why.
	TopologyCondition = Prefix + "resource-topology"
)

// The reasons of a true ReadyCondition that tell of no fault.
const (
	ReasonReady     = "Ready"
	ReasonObserving = "Observing"
	ReasonReleased  = "Released"
)

// ReasonWithheld is that of an ExcessAllocatableCondition which the placeholder pod makes false.
const ReasonWithheld = "PlaceholderWithholds"

// ReasonStopped is that of the unknown ReadyCondition which an agent leaves when it stops.
const ReasonStopped = "AgentStopped"

// Condition is a node condition without its times. Type is ReadyCondition or
// begins with Prefix; the chart's admission policy refuses any other.
type Condition struct {
	Type    string                 `json:"type"`
	Status  corev1.ConditionStatus `json:"status"`
	Reason  string                 `json:"reason"`
	Message string                 `json:"message"`
}

// NewCondition returns a condition that is either true or false.
func NewCondition(conditionType string, holds bool, reason, message string) Condition {
	status := corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	return Condition{conditionType, status, reason, message}
}
