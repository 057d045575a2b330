package placement

import "stowage.dev/stowage/cpuset"

// Pod is all that a pod should hold from now on. It has no overhead: the sandbox
// is not pinned, so as in the kubelet that counts against no NUMA node.
type Pod struct {
	UID string
	// Containers are in start order: init containers and sidecars, then the rest.
	Containers []Container
}

// Container is one container's demand.
type Container struct {
	Name string
	Role Role
	// CPUs is the number of exclusive CPUs; 0 puts it in the shared pool.
	CPUs int
	// Burstable marks CPUs that are asked for in a pod of that class. They count only if the policy allows it.
	Burstable bool
	// Memory is what the static memory policy pins. It is empty outside Guaranteed pods.
	Memory []Memory
	// DeviceNodes are the NUMA nodes of the devices that it was given.
	DeviceNodes cpuset.Set
	// Finished marks an init container that is done. It holds nothing.
	Finished bool
	// Movable lets Place take away what the container holds, but only when the
	// demand, its devices included, cannot be met otherwise.
	Movable bool
	// Frozen forbids any change to the CPUs that the container holds. It outranks Movable.
	Frozen bool
	// RestartsForCPU and RestartsForMemory are resizePolicy RestartContainer. In the
	// Place that changes that resource, the container is Movable and not Frozen.
	RestartsForCPU, RestartsForMemory bool
}

// Role says when a container runs.
type Role uint8

// The roles. An Init container may share CPUs with the containers that start after it.
const (
	App Role = iota
	Init
	Sidecar
)

// Grant is what one container holds.
type Grant struct {
	Container string `json:"name"`
	// CPUs is empty for a container in the shared pool.
	CPUs cpuset.Set `json:"cpus"`
	// Mems is empty when memory is not pinned.
	Mems cpuset.Set `json:"mems"`
	// Why accounts for the choice, in numbers.
	Why string `json:"why,omitempty"`
}

// Placement is what one pod holds: one Grant per container, in the pod's order.
type Placement struct {
	Grants []Grant
}

// Grant returns what the container holds, which is nothing for an unknown name.
func (p Placement) Grant(container string) Grant {
	for _, g := range p.Grants {
		if g.Container == container {
			return g
		}
	}
	return Grant{Container: container}
}

// CPUs returns every exclusive CPU of the pod.
func (p Placement) CPUs() cpuset.Set {
	var all cpuset.Set
	for _, g := range p.Grants {
		all = all.Union(g.CPUs)
	}
	return all
}

// The reasons of a Refusal.
const (
	ReasonTopology = "TopologyAffinityError"
	ReasonSMT      = "SMTAlignmentError"
	ReasonCPUs     = "InsufficientCPUs"
	ReasonMemory   = "InsufficientMemory"
	ReasonPool     = "SharedPoolTooSmall"
	ReasonFrozen   = "FixedCPUs"
	ReasonInvalid  = "InvalidPod"
)

// Refusal is the error for a demand that cannot be met now.
type Refusal struct {
	// Reason is one CamelCase word, the kubelet's where it has one.
	Reason string
	// Container is empty when the pod as a whole is refused.
	Container string
	// Message gives the cause in numbers.
	Message string
	// Never is for a caller to set, if it finds that the empty machine refuses too.
	Never bool
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Message }
