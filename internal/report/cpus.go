package report

import (
	"time"

	"stowage.dev/stowage/cpuset"
)

// CPUs tells who runs where. Without Enforced or a WindDown, it tells what would be done.
type CPUs struct {
	Enforced bool   `json:"enforced"`
	Policy   string `json:"policy"`
	// GrantsThrough is "NRI", "CRI" or "kubelet", or empty when nobody grants.
	GrantsThrough  string     `json:"grantsThrough,omitempty"`
	Reserved       cpuset.Set `json:"reserved"`
	ReservedSource string     `json:"reservedSource"`
	// Strict is true when pods are kept off the reserved CPUs.
	Strict bool `json:"strict"`
	// Partitions is true where grants are made cpuset partitions.
	Partitions bool       `json:"partitions"`
	Shared     cpuset.Set `json:"shared"`
	Pods       []Pod      `json:"pods"`
	// Notes tell what is degraded or left undone.
	Notes []string `json:"notes,omitempty"`
	// NRI is nil until the agent has tried to register with the runtime.
	NRI *Registration `json:"nri,omitempty"`
	// Trial is what enforcing would change, in the mode observe.
	Trial []GrantChange `json:"trial,omitempty"`
	// WindDown is set from when the duty stops enforcing until all its work is undone.
	WindDown *WindDown `json:"windDown,omitempty"`
}

// Registration is what the agent's last try to register as an NRI plugin came to.
type Registration struct {
	Socket string `json:"socket"`
	// Error is empty while the runtime sends hooks.
	Error string `json:"error,omitempty"`
}

// WindDown is what is left of the CPU duty's work.
type WindDown struct {
	// Grants end with their containers.
	Grants []KeptGrant `json:"grants"`
	// Left is what should be undone by now and is not.
	Left []string `json:"left,omitempty"`
}

// KeptGrant is what a running container keeps. Either set may be empty.
type KeptGrant struct {
	Pod       string     `json:"pod"`
	Container string     `json:"container"`
	CPUs      cpuset.Set `json:"cpus"`
	Mems      cpuset.Set `json:"mems"`
}

// Pod is one pod on the node.
type Pod struct {
	// Pod is namespace/name.
	Pod        string      `json:"pod"`
	QoS        string      `json:"qos"`
	Containers []Container `json:"containers"`
}

// Container is where one container runs, and why.
type Container struct {
	Name string `json:"name"`
	// State is "waiting", "running" or "exited".
	State     string     `json:"state"`
	Exclusive bool       `json:"exclusive"`
	CPUs      cpuset.Set `json:"cpus"`
	// Mems is empty unless its memory is pinned.
	Mems cpuset.Set `json:"mems"`
	Why  string     `json:"why"`
	// Partition is "root" or "isolated" while the kernel keeps every other cgroup off its CPUs. WhyNoPartition says why it does not.
	Partition      string `json:"partition,omitempty"`
	WhyNoPartition string `json:"whyNoPartition,omitempty"`
	// UnknownDevices are those of its devices whose NUMA node is unknown.
	UnknownDevices []string `json:"unknownDevices,omitempty"`
	Problem        *Problem `json:"problem,omitempty"`
}

// Problem is a demand that is not met.
type Problem struct {
	// Kind is "PlacementRefused", "ResizeRefused" or "PlacementShortfall".
	Kind    string    `json:"kind"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// GrantChange is a running container that would get other CPUs than it has, or not what it asks for.
type GrantChange struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// From is empty while it runs in the pool.
	From cpuset.Set `json:"from"`
	CPUs cpuset.Set `json:"cpus"`
	// Lacks says why it would fall short.
	Lacks string `json:"lacks,omitempty"`
}
