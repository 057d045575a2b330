package lab

import "stowage.dev/stowage/test/lab/parts"

// Profile is the shape of a lab. Each NUMA node is a socket, and each core has
// two threads with consecutive ids.
type Profile struct {
	NUMANodes     int
	CoresPerNode  int
	MemoryPerNode int // MiB
	// Prebuilt takes an older Kubernetes, and Helm, from conda-forge instead of building them.
	Prebuilt bool
	// Old gives the node an older kubelet, Debian's containerd without NRI, the cgroupfs driver and cgroup v1.
	Old bool
	// Containerd is a key of parts.OlderContainerd, or empty.
	Containerd string
	// Oldest makes the prebuilt Kubernetes the oldest that the chart accepts.
	Oldest bool
}

// Standard has 16 CPUs: 0-3 on NUMA node 0, 4-7 on node 1, and so on.
func Standard() Profile { return Profile{NUMANodes: 4, CoresPerNode: 2, MemoryPerNode: 1024} }

// Wide has more NUMA nodes than the kubelet's topology manager accepts.
func Wide() Profile { return Profile{NUMANodes: 10, CoresPerNode: 1, MemoryPerNode: 512} }

// Old is an older node with 12 CPUs, under the standard control plane. It needs micromamba.
func Old() Profile { return Profile{NUMANodes: 3, CoresPerNode: 2, MemoryPerNode: 1024, Old: true} }

// Quickest is Standard, prebuilt where that saves compiling Kubernetes.
func Quickest(store parts.Store) Profile {
	p := Standard()
	p.Prebuilt = !store.Has(parts.Kubernetes) && parts.HasConda()
	return p
}

func (p Profile) hasGuest() bool { return p.NUMANodes > 0 }
