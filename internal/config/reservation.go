package config

import (
	"cmp"
	"maps"
	"strconv"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/numa"
)

// Source is where the reserved CPUs were found.
type Source string

// The sources, in order of precedence.
const (
	SourceFile    Source = "file"
	SourceKubelet Source = "kubelet"
	// SourceNode is the Node's capacity minus its allocatable.
	SourceNode Source = "node"
	SourceNone Source = "none"
)

// Reservation is the CPUs that a machine keeps for the system.
type Reservation struct {
	// CPUs are online.
	CPUs cpuset.Set
	// Missing are listed as reserved, but offline or absent.
	Missing cpuset.Set
	Source  Source
}

// finishReservation leaves the reservation fields with the CPUs of one source:
// the file's must not add up with the kubelet's, or lose to its list.
func (c *CPU) finishReservation(r *resolver) {
	own := func(name string, rs Resources) bool { return r.isSet(name) && rs["cpu"] != "" }
	switch {
	case r.isSet("reservedSystemCPUs") && !c.ReservedSystemCPUs.IsEmpty(), own("kubeReserved", c.KubeReserved), own("systemReserved", c.SystemReserved):
		c.reservedBy = SourceFile
		if r.inherited("reservedSystemCPUs") {
			c.ReservedSystemCPUs = CPUList{}
		}
		for name, rs := range map[string]Resources{"kubeReserved": c.KubeReserved, "systemReserved": c.SystemReserved} {
			if r.inherited(name) {
				delete(rs, "cpu")
			}
		}
	default:
		// The file may reserve memory and leave the CPUs to the kubelet.
		c.KubeReserved = r.withKubeletCPU("kubeReserved", c.KubeReserved)
		c.SystemReserved = r.withKubeletCPU("systemReserved", c.SystemReserved)
		c.reservedBy = SourceKubelet
	}
	if c.Static() && c.ReservedSystemCPUs.IsEmpty() && c.reservedMilliCPU() == 0 {
		c.checkNothingReserved(r)
	}
}

// checkNothingReserved refuses an explicit 0, as the kubelet does. Silence is no error, since the Node may know.
func (c *CPU) checkNothingReserved(r *resolver) {
	for _, name := range []string{"reservedSystemCPUs", "kubeReserved", "systemReserved"} {
		if r.origins[name] == broken {
			return
		}
	}
	if c.reservedBy == SourceFile {
		field := "kubeReserved.cpu"
		if c.KubeReserved["cpu"] == "" {
			field = "systemReserved.cpu"
		}
		r.refuse([]string{field, "cpuManagerPolicy"}, "cpuManagerPolicy static needs more than 0 reserved CPUs; raise it, or set reservedSystemCPUs")
	} else if !r.partial {
		r.caution([]string{"cpuManagerPolicy"}, "no reserved CPUs are given here, so each node reserves what its kubelet does, which may be none; set reservedSystemCPUs to choose them")
	}
}

func (r *resolver) withKubeletCPU(name string, own Resources) Resources {
	var theirs Resources
	if n := r.kubelet.Get(name); n != nil && r.isSet(name) {
		theirs.decodeNode(&decoder{}, n, name)
	}
	if theirs["cpu"] == "" {
		return own
	}
	merged := Resources{"cpu": theirs["cpu"]}
	maps.Copy(merged, own)
	return merged
}

func (c CPU) reservedMilliCPU() int64 {
	return c.KubeReserved.milli("cpu") + c.SystemReserved.milli("cpu")
}

// UnallocatableMilliCPU returns by how much a kubelet with these settings lowers allocatable.
func (c CPU) UnallocatableMilliCPU() int64 {
	return cmp.Or(int64(c.ReservedSystemCPUs.Len())*1000, c.reservedMilliCPU())
}

// Reservation finds the reserved CPUs on m. unallocatableMilliCPU is the Node's capacity
// minus its allocatable, or 0 where that is unknown. A listed CPU that is not online is
// no error here, so that running settings outlive it; Check judges new ones.
func (s Settings) Reservation(m *numa.Machine, unallocatableMilliCPU int64) (Reservation, error) {
	c := s.CPU
	if list := c.ReservedSystemCPUs.Set; !list.IsEmpty() {
		return Reservation{CPUs: list.Intersection(m.Online), Missing: list.Difference(m.Online), Source: c.reservedBy}, nil
	}
	milli, source := c.reservedMilliCPU(), c.reservedBy
	if milli == 0 && source != SourceFile {
		milli, source = unallocatableMilliCPU, SourceNode
	}
	if milli <= 0 {
		return Reservation{Source: SourceNone}, nil
	}
	cpus, err := placement.Reserve(m, int((milli+999)/1000), c.CPUManagerPolicyOptions.Placement())
	if err != nil {
		field := "kubeReserved.cpu"
		if c.KubeReserved.milli("cpu") == 0 {
			field = "systemReserved.cpu"
		}
		var f findings
		f.fail(placeOf(s.places, field), field, "%v (the reservation comes from the %s)", err, source)
		return Reservation{}, f.err()
	}
	return Reservation{CPUs: cpus, Source: source}, nil
}

// Policy returns the allocator's input. It does not look at CPU.Enabled or the mode.
func (s Settings) Policy(m *numa.Machine, reserved cpuset.Set) placement.Policy {
	c := s.CPU
	topology := placement.Topology{Policy: c.TopologyManagerPolicy}
	// Without a policy the kubelet reads neither scope nor options.
	if topology.Policy != placement.TopologyNone {
		topology.PodScope = c.TopologyManagerScope == "pod"
		topology.PreferClosest = c.TopologyManagerPolicyOptions[preferClosest] == "true"
		topology.MaxNodes, _ = strconv.Atoi(c.TopologyManagerPolicyOptions[maxNodes])
	}
	return placement.Policy{
		Static:        c.Static(),
		Reserved:      reserved.Intersection(m.Online),
		Options:       c.CPUManagerPolicyOptions.Placement(),
		Topology:      topology,
		Memory:        c.memoryPolicy(),
		SpreadPods:    c.SpreadPodsAcrossNUMANodes,
		UseIsolated:   c.ExclusiveCPUsFromIsolated,
		MinSharedCPUs: c.MinSharedCPUs, AllowBurstable: c.AllowBurstableExclusiveCPUs,
	}
}
