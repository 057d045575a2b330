package placement

import (
	"slices"

	"stowage.dev/stowage/cpuset"
)

// site is the nodes chosen for a need. mems, where its memory goes, is among them.
type site struct {
	nodes, mems cpuset.Set
	// podCPUs is the pod's peak, when the site is a pod's.
	podCPUs int
}

// align chooses the nodes by the topology policy.
func (d *draft) align(n *need) (site, *Refusal) {
	at, ok := d.findSite(n)
	switch {
	case !ok && d.Topology.strict():
		return site{}, d.refuseAlignment(n)
	case !ok:
		return site{}, d.refuseMemory(n)
	case d.Options.AlignBySocket && n.cpus > 0:
		return d.siteOnFewerSockets(n, at), nil
	}
	return at, nil
}

func (d *draft) findSite(n *need) (site, bool) {
	// Only a policy that refuses is worth migrating pages for.
	if d.Topology.strict() || n.mems.IsEmpty() {
		if at, ok := d.preferred(n); ok || d.Topology.strict() {
			return at, ok
		}
	}
	return d.fewestNodes(n)
}

// alignment is what an aligned set must be: at most width nodes, all of within.
type alignment struct {
	width  int
	within cpuset.Set
}

// preferred finds nodes that hold the whole need and are as few as it would take on the empty machine.
func (d *draft) preferred(n *need) (site, bool) {
	aligned, ok := d.alignmentOf(n)
	if !ok {
		return site{}, false
	}
	return d.findAligned(n, aligned)
}

func (d *draft) findAligned(n *need, aligned alignment) (site, bool) {
	q := d.queryFor(n)
	q.most, q.within = aligned.width, q.within.Intersection(aligned.within)
	q.nest(n.devices)
	q.nest(n.mems)

	var nodes cpuset.Set
	found := false
	draws := d.favoured
	if d.anySibling != nil && n.reusable.Overlaps(n.avail) {
		draws = d.anySibling.favoured // the CPUs of its init containers count for more than siblings do
	}
	if favoured := n.avail.Intersection(draws).Union(n.keep); n.cpus > n.keep.Len() && favoured.Len() >= n.cpus {
		first := q
		first.dims = append(slices.Clip(q.dims), dimension{d.perNode(favoured), int64(n.cpus)})
		nodes, found = d.findPreferred(n, first)
	}
	if !found && n.reusable.Overlaps(n.avail) {
		first := q
		first.must = q.must.Union(d.nodesOf(n.reusable))
		nodes, found = d.findPreferred(n, first)
	}
	if !found {
		nodes, found = d.findPreferred(n, q)
	}
	if n.memory == nil {
		return site{nodes: nodes}, found
	}
	return site{nodes: nodes, mems: nodes}, found
}

// alignmentOf reports false when no set of nodes could be aligned.
func (d *draft) alignmentOf(n *need) (alignment, bool) {
	within := d.cpuNodes
	if n.cpus == 0 {
		within = d.allNodes
	}
	if d.Topology.Policy == TopologySingleNode {
		return alignment{1, within}, n.devices.Len() <= 1
	}
	cpuWidth, memoryWidth := d.cpuWidth(n), d.memoryWidth(n, within)
	if n.memory == nil || memoryWidth > 0 {
		// CPUs lie within the nodes of their memory, which only align-by-socket widens for them.
		agree := n.memory == nil || cpuWidth <= memoryWidth || d.Options.AlignBySocket && d.Topology.strict()
		return alignment{max(cpuWidth, memoryWidth), within}, agree
	}
	// The memory needs nodes that have no CPUs.
	dims := append(d.dimensions(n.memory, d.allocatable), dimension{d.nodeCPUs, int64(n.cpus)})
	nodes, ok := d.find(&query{dims: dims, within: d.memNodes, most: len(d.nodes)})
	return alignment{nodes.Len(), d.memNodes}, ok
}

// cpuWidth counts reserved CPUs as room, as the kubelet does.
func (r *rules) cpuWidth(n *need) int {
	width := 0
	for left := int64(n.cpus); left > 0 && width < len(r.nodeSizes); width++ {
		left -= r.nodeSizes[width]
	}
	return width
}

// memoryWidth is 0 when the nodes within are too small even while empty.
func (d *draft) memoryWidth(n *need, within cpuset.Set) int {
	if n.memory == nil {
		return 0
	}
	nodes, _ := d.find(&query{dims: d.dimensions(n.memory, d.allocatable), within: within, most: len(d.nodes)})
	return nodes.Len()
}

// queryFor asks for nodes that hold the need.
func (d *draft) queryFor(n *need) query {
	q := query{dims: d.dimensions(n.memory, n.free), must: n.stay, within: d.allNodes, most: len(d.nodes)}
	if !n.excluded.IsEmpty() {
		q.within = q.within.Difference(n.excluded)
	}
	q.closest = d.Topology.PreferClosest || !n.stay.IsEmpty() || !n.devices.IsEmpty()
	if n.cpus > 0 {
		q.dims = append(q.dims, dimension{d.perNode(n.avail), int64(n.cpus)})
		if n.cpus > n.spare {
			q.dims = append(q.dims, dimension{d.perNode(n.avail.Difference(n.pool)), int64(n.cpus - n.spare)})
		}
		if d.Options.FullCores && d.threads == 0 && n.name != "" {
			l, open, more := d.layout, n.avail.Difference(n.keep), n.cpus-n.keep.Len()
			q.accept = func(nodes cpuset.Set) bool { return l.coreSizes(l.onNodes(open, nodes)).reach(more) }
		}
	}
	switch {
	case n.shrinks:
		q.gain = d.perNode(d.wholeCores(n.avail))
	case d.SpreadPods && n.cpus > 0:
		q.gain = d.perNode(n.avail)
	case d.SpreadPods && n.memory != nil:
		q.gain = mebibytes(d.row(n.free, 0))
	}
	return q
}

func mebibytes(bytes []int64) []int64 {
	scaled := make([]int64, len(bytes))
	for i, b := range bytes {
		scaled[i] = b >> 20
	}
	return scaled
}

// findPreferred adds align-by-socket, under which any nodes on the fewest sockets will do.
func (d *draft) findPreferred(n *need, q query) (cpuset.Set, bool) {
	nodes, ok := d.findPinnable(n, q)
	// A policy that can do without alignment finds narrower mems that way.
	if ok || !d.Options.AlignBySocket || n.cpus == 0 || n.memory != nil && !d.Topology.strict() {
		return nodes, ok
	}
	return d.findOnFewestSockets(n, q)
}

// findPinnable is find among the node sets that may serve as mems.
func (d *draft) findPinnable(n *need, q query) (cpuset.Set, bool) {
	if n.memory == nil {
		return d.find(&q)
	}
	fresh := q
	if q.most == 1 {
		fresh.within = q.within.Intersection(n.unused.Union(n.lone))
	} else {
		fresh.within = q.within.Intersection(n.unused)
	}
	best, _ := d.find(&fresh)
	consider := func(nodes cpuset.Set) {
		if q.admits(nodes) && d.better(&q, nodes, best) {
			best = nodes
		}
	}
	for _, nodes := range n.wide {
		consider(nodes)
	}
	consider(n.mems)
	return best, !best.IsEmpty()
}
