package report

// Prefix begins the key of every label, and the type of every condition but
// ReadyCondition, that Stowage publishes.
const Prefix = "stowage.dev/"

// Feature is something that a pod may select a node for. Prefix and its value
// make both its label and its condition.
type Feature string

// The features.
const (
	StrictReservation Feature = "strict-reservation"
	ExclusiveCPUs     Feature = "exclusive-cpus"
	ExclusiveResize   Feature = "exclusive-cpu-resize"
	CPUPartitions     Feature = "cpu-partitions"
	MemoryPinning     Feature = "memory-pinning"
	NUMAAlignment     Feature = "numa-alignment"
	PullLimit         Feature = "pull-limit"
	ImageAgeing       Feature = "image-ageing"
	LiveVolumeLimits  Feature = "live-volume-limits"
)

// Features lists every feature.
func Features() []Feature {
	return []Feature{
		StrictReservation, ExclusiveCPUs, ExclusiveResize, CPUPartitions, MemoryPinning,
		NUMAAlignment, PullLimit, ImageAgeing, LiveVolumeLimits,
	}
}

// Key is the feature's label key and condition type.
func (f Feature) Key() string { return Prefix + string(f) }

// FeatureState is what a duty knows of a feature.
type FeatureState string

// The states. A label is set by StateWorking, removed at once by StateOff, and
// removed by the other two only when they last. A pod that needs it keeps it.
const (
	StateUnknown FeatureState = "unknown"
	StateOff     FeatureState = "off"
	StateWorking FeatureState = "working"
	StateFailing FeatureState = "failing"
)

// FeatureStatus is a FeatureState with its cause. Reason is one CamelCase word. Each new
// Message costs an API write, so it holds no counter, clock or duration.
type FeatureStatus struct {
	State   FeatureState `json:"state"`
	Reason  string       `json:"reason"`
	Message string       `json:"message"`
}

// Unknown is the status of a feature that has not been probed. The Node keeps
// what an earlier run of the agent published.
func Unknown() FeatureStatus {
	return FeatureStatus{StateUnknown, "NotProbed", "The agent has not yet probed this feature."}
}

// Off is the status of a feature that the settings or the mode switch off.
func Off(message string) FeatureStatus { return FeatureStatus{StateOff, "SwitchedOff", message} }

// Working is the status of a feature that is on and has passed its probe.
func Working(message string) FeatureStatus { return FeatureStatus{StateWorking, "Working", message} }

// Failing is the status of a feature that is on and does not work.
func Failing(reason, message string) FeatureStatus {
	return FeatureStatus{StateFailing, reason, message}
}
