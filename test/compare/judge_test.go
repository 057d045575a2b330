package compare

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/kubernetes/pkg/kubelet/lifecycle"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/numa"
)

// outcome is what each side made of one pod.
type outcome struct {
	*pair
	pod placement.Pod
	// before is the state that both started from.
	before       *placement.State
	ours, theirs []placement.Grant
	ourError     error
	verdict      lifecycle.PodAdmitResult
	theirPool    cpuset.Set
}

// finding is the result of a comparison. Of a pod's containers, the highest counts.
type finding int

const (
	bothRefuse finding = iota
	sameCPUs
	asGood
	better
	// The deliberate differences, as docs/placement.md lists them.
	emptyPool
	halfCore
	initReuse
	podScopePages
	memoryElsewhere
	fewerNodes
	fewerCores
	moreEven
	twiceGranted
	brokenGroup
	wideMemory
	fewerSockets
	socketMemory
	reservedSibling

	// The faults.
	onlyWeRefuse
	onlyTheyRefuse
	moreNodes
	moreSplit
	moreSockets
)

func (f finding) isFault() bool { return f >= onlyWeRefuse }

func (f finding) String() string {
	return [...]string{
		bothRefuse:      "same: both refuse",
		sameCPUs:        "same: the very CPUs and memory nodes",
		asGood:          "same: as many NUMA nodes and split cores",
		better:          "better: fewer NUMA nodes or split cores, and no more of either",
		emptyPool:       "deliberate: the kubelet empties the shared pool",
		halfCore:        "deliberate: the kubelet counts a half-reserved core as whole",
		initReuse:       "deliberate: the kubelet ties a pod to its init containers",
		podScopePages:   "deliberate: the kubelet's pod scope misses huge pages that only init containers use",
		memoryElsewhere: "deliberate: the kubelet gives up on memory that fits",
		fewerNodes:      "deliberate: fewer NUMA nodes at the cost of whole cores",
		fewerCores:      "deliberate: distribute-cpus-across-cores stays on fewer NUMA nodes",
		moreEven:        "deliberate: a more even split at the cost of whole cores",
		twiceGranted:    "deliberate: the kubelet grants a CPU that is held or reserved",
		brokenGroup:     "deliberate: the kubelet pins memory to part of a group",
		wideMemory:      "deliberate: restricted admits memory that needs more NUMA nodes than the CPUs",
		fewerSockets:    "deliberate: align-by-socket takes fewer sockets at the cost of nodes or whole cores",
		socketMemory:    "deliberate: restricted with align-by-socket pins memory to any nodes of the fewest sockets",
		reservedSibling: "deliberate: the thread beside a reserved CPU comes last, at the cost of whole cores",
		moreSockets:     "FAULT: more sockets under align-by-socket",
		onlyWeRefuse:    "FAULT: only Stowage refuses",
		onlyTheyRefuse:  "FAULT: only the kubelet refuses",
		moreNodes:       "FAULT: more NUMA nodes",
		moreSplit:       "FAULT: more split cores",
	}[f]
}

func (o outcome) judge() finding {
	switch {
	case o.ourError != nil && !o.verdict.Admit:
		return bothRefuse
	case o.verdict.Admit && o.grantsTwice():
		return twiceGranted
	case o.ourError != nil || !o.verdict.Admit:
		return o.judgeVerdicts()
	}
	worst := sameCPUs
	for i := range o.ours {
		worst = max(worst, o.judgeContainer(i))
	}
	return worst
}

// judgeVerdicts looks for the evidence of a deliberate difference.
func (o outcome) judgeVerdicts() finding {
	refusal := &placement.Refusal{}
	errors.As(o.ourError, &refusal)
	hasInit := slices.ContainsFunc(o.pod.Containers, func(c placement.Container) bool { return c.Role == placement.Init })
	switch {
	case o.p.Topology.PodScope && o.p.Memory.Static && o.hasInitOnlyPages():
		return podScopePages
	case o.verdict.Admit && o.theirPool.IsEmpty():
		return emptyPool
	case o.verdict.Admit && o.p.Options.FullCores && slices.ContainsFunc(o.theirs, func(g placement.Grant) bool { return o.splitCores(g.CPUs) > 0 }):
		return halfCore
	case o.verdict.Admit && o.breaksGroup():
		return brokenGroup
	case o.verdict.Admit:
		return onlyWeRefuse
	case o.p.Topology.Policy == placement.TopologyRestricted && o.pinsMoreNodesThanCPUsNeed() && !o.p.Options.AlignBySocket:
		return wideMemory
	case o.p.Topology.Policy == placement.TopologyRestricted && o.p.Options.AlignBySocket &&
		slices.ContainsFunc(o.ours, func(g placement.Grant) bool { return g.Mems.Len() > 1 }):
		return socketMemory
	case hasInit:
		return initReuse
	case o.countsHalfCores():
		return halfCore
	case strings.Contains(o.verdict.Message, "[memorymanager]") && (len(o.ours) > 1 || o.p.Topology.Policy == placement.TopologyBestEffort):
		return memoryElsewhere
	}
	return onlyTheyRefuse
}

// judgeContainer compares from the same state: with the earlier containers where the kubelet put them.
func (o outcome) judgeContainer(i int) finding {
	ours, theirs := o.ours[i], o.theirs[i]
	if i > 0 {
		s, pod := o.before.Clone(), o.pod
		if !o.p.Topology.PodScope {
			pod.Containers = pod.Containers[:i+1]
		}
		s.Adopt(pod, o.theirs[:i])
		if got, err := s.Place(pod); err == nil {
			ours = got.Grants[i]
		}
	}
	cpuNodes := o.nodesOf(ours.CPUs).Len() - o.nodesOf(theirs.CPUs).Len()
	nodes := o.nodesOf(ours.CPUs).Union(ours.Mems).Len() - o.nodesOf(theirs.CPUs).Union(theirs.Mems).Len()
	if o.p.Topology.Policy == placement.TopologyNone {
		// Nothing aligns the two, so each counts alone.
		if nodes = max(cpuNodes, ours.Mems.Len()-theirs.Mems.Len()); nodes == 0 {
			nodes = cpuNodes
		}
	}
	if o.p.Topology.PodScope && o.p.Topology.Policy != placement.TopologyNone {
		nodes = o.podNodes(o.ours) - o.podNodes(o.theirs)
	}
	split := o.splitCores(ours.CPUs) - o.splitCores(theirs.CPUs)
	if o.p.Options.AcrossCores {
		// This option asks for as many cores as can be had.
		split = o.cores(theirs.CPUs) - o.cores(ours.CPUs)
	}
	sockets := 0
	if o.p.Options.AlignBySocket {
		sockets = o.sockets(ours) - o.sockets(theirs)
		if o.p.Topology.PodScope && o.p.Topology.Policy != placement.TopologyNone {
			sockets = o.sockets(o.ours...) - o.sockets(o.theirs...)
		}
	}
	switch {
	case ours.CPUs.Equal(theirs.CPUs) && ours.Mems.Equal(theirs.Mems):
		return sameCPUs
	case sockets < 0 && (nodes > 0 || split > 0):
		return fewerSockets
	case sockets > 0 && !o.p.Memory.Static && !o.theirPool.IsEmpty() && !o.countsHalfCores():
		return moreSockets
	case nodes == 0 && split == 0:
		return asGood
	case nodes <= 0 && split <= 0:
		return better
	case o.theirPool.IsEmpty():
		return emptyPool
	case o.breaksGroup():
		return brokenGroup
	case o.p.Topology.PodScope && o.p.Memory.Static && o.hasInitOnlyPages():
		return podScopePages
	case nodes > 0 && o.countsHalfCores():
		return halfCore
	case nodes > 0:
		return moreNodes
	case (nodes < 0 || cpuNodes < 0) && o.p.Options.AcrossCores:
		return fewerCores
	case (nodes < 0 || cpuNodes < 0) && (o.p.Memory.Static || o.p.Topology.PodScope || len(o.ours) > 1):
		return fewerNodes
	case o.p.Options.AcrossNodes && o.unevenness(ours.CPUs) < o.unevenness(theirs.CPUs):
		return moreEven
	case o.besideReserved(ours.CPUs) < o.besideReserved(theirs.CPUs):
		return reservedSibling
	}
	return moreSplit
}

// pinsMoreNodesThanCPUsNeed reports whether Stowage's mems would hold a container's CPUs with a node less.
func (o outcome) pinsMoreNodesThanCPUsNeed() bool {
	return slices.ContainsFunc(o.ours, func(g placement.Grant) bool {
		cpus := g.CPUs.Len()
		if o.p.Topology.PodScope {
			cpus = placement.Placement{Grants: o.ours}.CPUs().Len()
		}
		// The kubelet also counts a node without CPUs, on which the memory alone would need fewer.
		cpuless := slices.ContainsFunc(o.m.Nodes, func(n numa.Node) bool { return n.CPUs.IsEmpty() })
		return cpus > 0 && g.Mems.Len() > 1 && (cpuless || cpus <= (g.Mems.Len()-1)*o.largestNode())
	})
}

func (o outcome) grantsTwice() bool {
	return !placement.Placement{Grants: o.theirs}.CPUs().IsSubsetOf(o.before.Shared().Difference(o.p.Reserved))
}

func (o outcome) countsHalfCores() bool {
	return o.p.Options.FullCores && o.splitCores(o.p.Reserved) > 0
}

// breaksGroup reports whether the kubelet's mems overlap other mems without being equal.
func (o outcome) breaksGroup() bool {
	all := slices.Clone(o.theirs)
	for _, uid := range o.before.Pods() {
		held, _ := o.before.Placement(uid)
		all = append(all, held.Grants...)
	}
	return slices.ContainsFunc(o.theirs, func(a placement.Grant) bool {
		return slices.ContainsFunc(all, func(b placement.Grant) bool { return a.Mems.Overlaps(b.Mems) && !a.Mems.Equal(b.Mems) })
	})
}

func (o outcome) hasInitOnlyPages() bool {
	uses := map[bool]bool{}
	for _, c := range o.pod.Containers {
		if len(c.Memory) > 1 {
			uses[c.Role == placement.App] = true
		}
	}
	return uses[false] && !uses[true]
}

func (o outcome) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v %v, %d sockets, core %s, cache %s; free", o.p.Options, o.p.Topology, len(o.m.Sockets), o.m.Cores[0].CPUs, o.m.Caches[0].CPUs)
	for _, node := range o.before.Nodes() {
		fmt.Fprintf(&b, " [%s", node.FreeCPUs)
		if o.p.Memory.Static {
			fmt.Fprintf(&b, " %dGi %dMi", node.Memory[0].FreeBytes>>30, node.Memory[1].FreeBytes>>20)
		}
		b.WriteString("]")
	}
	for i, c := range o.pod.Containers {
		fmt.Fprintf(&b, "\nrole %d, %d CPUs", c.Role, c.CPUs)
		for _, m := range c.Memory {
			fmt.Fprintf(&b, ", %dMi", m.Bytes>>20)
		}
		fmt.Fprintf(&b, ": kubelet %s@%s", o.theirs[i].CPUs, o.theirs[i].Mems)
		if o.ourError == nil {
			fmt.Fprintf(&b, ", Stowage %s@%s", o.ours[i].CPUs, o.ours[i].Mems)
		}
	}
	if o.ourError != nil || !o.verdict.Admit {
		fmt.Fprintf(&b, "\nkubelet: %s; Stowage: %v", o.verdict.Message, o.ourError)
	}
	return b.String()
}

// besideReserved counts the CPUs that share a core with a reserved one.
func (o outcome) besideReserved(cpus cpuset.Set) (count int) {
	for _, core := range o.m.Cores {
		if core.CPUs.Overlaps(o.p.Reserved) {
			count += core.CPUs.Intersection(cpus).Len()
		}
	}
	return count
}
