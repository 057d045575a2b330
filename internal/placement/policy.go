// Package placement decides who gets which CPUs and memory nodes, and why.
// It does no I/O and reads no clock: the same input gives the same answer.
package placement

import "stowage.dev/stowage/cpuset"

// Policy is the operator's choices, with the reservation already resolved.
type Policy struct {
	// Static turns exclusive CPUs on.
	Static bool
	// AllowBurstable extends them to the containers of Burstable pods that ask.
	AllowBurstable bool
	Reserved       cpuset.Set
	Options        CPUOptions
	Topology       Topology
	Memory         MemoryPolicy
	// SpreadPods prefers the emptiest NUMA nodes to the fullest.
	SpreadPods bool
	// UseIsolated takes exclusive CPUs from isolcpus first and keeps the pool off them.
	UseIsolated bool
	// MinSharedCPUs is the smallest pool. Below 1 it counts as 1.
	MinSharedCPUs int
}

// CPUOptions are the kubelet's cpuManagerPolicyOptions.
type CPUOptions struct {
	FullCores         bool
	StrictReservation bool
	AlignByCache      bool
	AcrossNodes       bool
	AcrossCores       bool
	AlignBySocket     bool
}

// Topology is the kubelet's topology policy with its scope and options.
type Topology struct {
	Policy        TopologyPolicy
	PodScope      bool
	PreferClosest bool
	// MaxNodes is the most NUMA nodes that the machine may have; 0 is no limit.
	MaxNodes int
}

// TopologyPolicy says how hard alignment is. The empty value acts as TopologyNone.
type TopologyPolicy string

// The kubelet's topology policies.
const (
	TopologyNone       TopologyPolicy = "none"
	TopologyBestEffort TopologyPolicy = "best-effort"
	TopologyRestricted TopologyPolicy = "restricted"
	TopologySingleNode TopologyPolicy = "single-numa-node"
)

// MemoryPolicy is the kubelet's memoryManagerPolicy with reservedMemory.
type MemoryPolicy struct {
	Static bool
	// AllowBurstable extends them to the containers of Burstable pods that ask.
	AllowBurstable bool
	Reserved       []NodeMemory
}

// Memory is an amount of one kind of page.
type Memory struct {
	// PageBytes is the huge page size, or 0 for ordinary memory.
	PageBytes int64 `json:"pageBytes,omitempty"`
	Bytes     int64 `json:"bytes"`
}

// NodeMemory is an amount of memory on one NUMA node.
type NodeMemory struct {
	Node int `json:"node"`
	Memory
}
