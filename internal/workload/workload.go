// Package workload is the one model of pods and containers, with its conversions from NRI, the CRI and the API.
package workload

import (
	"strings"

	"stowage.dev/stowage/cpuset"
)

// QoS is a pod's class, as its place in the cgroup tree shows it.
type QoS string

// The classes.
const (
	Guaranteed QoS = "Guaranteed"
	Burstable  QoS = "Burstable"
	BestEffort QoS = "BestEffort"
)

// QoSOf returns the class that a pod's cgroup path shows, or "" if the kubelet did not make it.
func QoSOf(cgroup string) QoS {
	_, below, found := strings.Cut(cgroup, "kubepods")
	switch {
	case !found:
		return ""
	case strings.Contains(below, "besteffort"):
		return BestEffort
	case strings.Contains(below, "burstable"):
		return Burstable
	}
	return Guaranteed
}

// Pod names a pod. Its UID is the runtime's.
type Pod struct {
	UID       string
	Namespace string
	Name      string
	QoS       QoS
	// AsksByName is true for a Burstable pod in which some container asks for exclusive CPUs.
	AsksByName bool
}

// String returns namespace/name.
func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Sandbox is one run of a pod's pause container.
type Sandbox struct {
	Pod
	ID    string
	Ready bool
	// Annotations holds those of the pod's that Stowage reads.
	Annotations map[string]string
	// Handler names the runtime, and is empty for the default one.
	Handler string
	Layout  Layout
}

// Layout says in which cgroups a pod's processes run.
type Layout uint8

// The layouts. Only in the first can a container be given CPUs.
const (
	// OwnCgroups has each container's processes in that container's cgroup.
	OwnCgroups Layout = iota
	// UnknownLayout has them elsewhere.
	UnknownLayout
	// Sandboxed has them all in the sandbox's, as gVisor and Kata do.
	Sandboxed
)

// IsOwnAnnotation reports whether Stowage reads a pod's annotation.
func IsOwnAnnotation(key string) bool {
	return strings.HasPrefix(key, "stowage.dev/") || strings.HasPrefix(key, ContainerCPUsPrefix) || strings.HasSuffix(key, ".crio.io")
}

// OwnAnnotations returns those of a pod's annotations that Stowage reads.
func OwnAnnotations(all map[string]string) map[string]string {
	var own map[string]string
	for key, value := range all {
		if IsOwnAnnotation(key) {
			if own == nil {
				own = map[string]string{}
			}
			own[key] = value
		}
	}
	return own
}

// State is where a container is in its life.
type State uint8

// The states, in the order of a container's life.
const (
	Created State = iota
	Running
	Exited
)

// Container is one run of a container.
type Container struct {
	ID   string
	Name string
	// Attempt counts the earlier runs.
	Attempt int
	State   State
	// Succeeded is true once it has exited with code 0.
	Succeeded bool
	// FailClosed is true at creation if it would rather wait than start without its grant.
	FailClosed bool
	Resources  Resources
	Devices    Devices
	// Foreign is true if the runtime's record shows that its cpusets are another plugin's.
	Foreign bool
	// FromKubelet is true if its cpuset is from the kubelet's static policy.
	FromKubelet bool
	// PID is that of its first process as the runtime gives it, or 0.
	PID int
	// LeafCPUs is its cgroup's cpuset. It is read only where the record may be out of date.
	LeafCPUs cpuset.Set
	// Applied is what its cgroup holds. It is nil unless the runtime forgets updates when it restarts.
	Applied *Applied
}

// Applied is the limits in a cgroup's files. On cgroup v1 Weight is the shares themselves, and -1 is no limit.
type Applied struct {
	Weight      uint64
	Quota       int64
	MemoryLimit int64
	// Noted is the size that an agent last knew the container to have, if any.
	Noted Resources
}

// Resources are the limits that the runtime stores, or a change to them. Zero means unset.
type Resources struct {
	Shares      uint64
	Quota       int64
	Period      uint64
	MemoryLimit int64
	CPUs        cpuset.Set
	Mems        cpuset.Set
	// HugePages is true when it may use huge pages of any size.
	HugePages bool
}

// Merge returns r with the fields that change sets, as the runtime would store it.
func (r Resources) Merge(change Resources) Resources {
	if change.Shares != 0 {
		r.Shares = change.Shares
	}
	if change.Quota != 0 {
		r.Quota = change.Quota
	}
	if change.Period != 0 {
		r.Period = change.Period
	}
	if change.MemoryLimit != 0 {
		r.MemoryLimit = change.MemoryLimit
	}
	if !change.CPUs.IsEmpty() {
		r.CPUs = change.CPUs
	}
	if !change.Mems.IsEmpty() {
		r.Mems = change.Mems
	}
	return r
}

const (
	sharesPerCPU = 1024
	maxShares    = 256 * sharesPerCPU
)

// WholeCPUs returns a Guaranteed container's CPU request if that is a whole number, else 0.
// It reads the shares, since a kubelet may set no quota, and the quota where shares are clamped.
func (r Resources) WholeCPUs() int {
	amount, perCPU := r.Shares, uint64(sharesPerCPU)
	if r.Shares >= maxShares && r.Quota > 0 && r.Period > 0 {
		amount, perCPU = uint64(r.Quota), r.Period
	}
	if amount%perCPU != 0 {
		return 0
	}
	return int(min(amount/perCPU, cpuset.MaxID+1))
}
