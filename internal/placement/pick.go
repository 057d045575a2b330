package placement

import (
	"slices"

	"stowage.dev/stowage/cpuset"
)

// pick returns the container's CPUs on the site.
func (d *draft) pick(n *need, at site) (cpuset.Set, *Refusal) {
	if n.cpus == n.keep.Len() {
		return n.keep, nil
	}
	cpus, ok := d.pickAmong(n, d.onNodes(n.avail, at.nodes))
	if d.Options.AlignBySocket && d.Topology.aligns() && (!ok || n.keep.IsEmpty() && n.devices.IsEmpty()) {
		// The rest of the nodes' sockets may have better cores.
		sockets := cpusIn(d.sockets, d.socketsOf(cpusIn(d.nodes, at.nodes))).Difference(d.nodeless)
		if wide, found := d.pickAmong(n, n.avail.Intersection(sockets)); found && (!ok || d.betterCores(n, wide, cpus)) {
			cpus, ok = wide, true
		}
	}
	if !ok && !d.Topology.strict() {
		cpus, ok = d.pickAmong(n, n.avail)
	}
	if !ok {
		return cpuset.Set{}, d.refusePick(n, at)
	}
	return cpus, nil
}

// betterCores reports whether a's cores are worth leaving the nodes of b for.
func (r *rules) betterCores(n *need, a, b cpuset.Set) bool {
	switch {
	case r.socketsOf(a).Len() > r.socketsOf(b).Len():
		return false
	case r.Options.AcrossCores:
		return n.memory == nil && !r.noWorse(b, a)
	}
	return r.splitCores(a) < r.splitCores(b)
}

// pickAmong reports false when from has no answer that leaves the smallest pool.
func (d *draft) pickAmong(n *need, from cpuset.Set) (cpuset.Set, bool) {
	cpus, ok := d.pickByOptions(n, from)
	if ok && d.Options.AlignBySocket {
		cpus = d.cpusOnFewerSockets(n, from, cpus)
	}
	// Another NUMA node costs more than a reserved CPU's sibling.
	if width := d.nodesOf(cpus).Len(); ok && d.anySibling != nil && width > 1 {
		plain := *d
		plain.rules = d.anySibling
		if near, found := plain.pickAmong(n, from); found && d.nodesOf(near).Len() < width {
			return near, true
		}
	}
	return cpus, ok
}

func (d *draft) pickByOptions(n *need, from cpuset.Set) (cpuset.Set, bool) {
	leavesPool := func(cpus cpuset.Set) bool { return n.cpus <= n.spare || cpus.Intersection(n.pool).Len() <= n.spare }
	var cpus cpuset.Set
	var ok bool
	switch {
	case !n.keep.IsEmpty():
		cpus, ok = d.grow(n.keep, from, n.cpus)
	case !n.devices.IsEmpty() && !d.nodesOf(from).IsSubsetOf(n.devices) && !d.Options.AcrossNodes:
		cpus, ok = d.takeInOrder(cpuset.Set{}, n.cpus, d.onNodes(from, n.devices), from)
	default:
		cpus, ok = d.takeTight(from, n.cpus)
	}
	if !ok {
		return cpus, false
	}
	if own := from.Intersection(n.reusable); !own.IsEmpty() && n.keep.IsEmpty() && n.devices.IsEmpty() && !d.Options.AcrossNodes {
		if reused, ok := d.takeInOrder(cpuset.Set{}, n.cpus, own, from); ok && d.noWorse(reused, cpus) && leavesPool(reused) &&
			d.wholeCores(from.Difference(reused)).Len() >= d.wholeCores(from.Difference(cpus)).Len() {
			return reused, true
		}
	}
	if leavesPool(cpus) {
		return cpus, true
	}
	cpus, ok = d.takeInOrder(n.keep, n.cpus, from.Difference(n.pool), from)
	return cpus, ok && leavesPool(cpus)
}

// takeTight is take, on fewer nodes where that is worse in no other way.
func (d *draft) takeTight(from cpuset.Set, count int) (cpuset.Set, bool) {
	cpus, ok := d.take(from, count, cpuset.Set{})
	width := d.nodesOf(cpus).Len()
	if !ok || width == 1 || d.Options.AcrossNodes {
		return cpus, ok
	}
	have := d.perNode(from)
	q := query{dims: []dimension{{have, int64(count)}}, within: d.cpuNodes, most: width - 1, gain: make([]int64, len(have))}
	for node, free := range have {
		q.gain[node] = int64(len(d.cpus)) - free
	}
	if d.Options.AcrossCores {
		// As many nodes will do, if they have more cores.
		q.most = width
		cores := make([]int64, len(have))
		for core := range d.coresOf(from).All() {
			cores[d.cells[d.cores[core].cell].node]++
		}
		for node := range cores {
			q.gain[node] += min(cores[node], int64(count)) * int64(len(d.cpus))
		}
	} else {
		q.dims = append(q.dims, dimension{d.perNode(d.wholeCores(from)), int64(d.wholeCores(cpus).Len())})
	}
	if slices.Max(have) < int64(count) && len(have) > exactNodes {
		// Among very many sets, the fullest is not worth the search.
		q.gain = nil
	}
	if nodes, found := d.find(&q); found {
		if tight, ok := d.take(d.onNodes(from, nodes), count, cpuset.Set{}); ok && d.noWorse(tight, cpus) {
			return tight, true
		}
	}
	return cpus, true
}

// noWorse reports whether a is at least as good as b by every measure that the policy has.
// Under align-by-socket, fewer sockets outweigh the others.
func (r *rules) noWorse(a, b cpuset.Set) bool {
	nodesA, nodesB := r.nodesOf(a).Len(), r.nodesOf(b).Len()
	switch {
	case r.Options.AlignBySocket && r.socketsOf(a).Len() != r.socketsOf(b).Len():
		return r.socketsOf(a).Len() < r.socketsOf(b).Len()
	case nodesA > nodesB, a.Intersection(r.favoured).Len() < b.Intersection(r.favoured).Len():
		return false
	case r.Options.AlignByCache && nodesA == nodesB && r.cachesOf(a).Len() > r.cachesOf(b).Len():
		return false
	case r.Options.AcrossCores:
		return nodesA < nodesB || r.coresOf(a).Len() >= r.coresOf(b).Len()
	}
	return r.splitCores(a) <= r.splitCores(b)
}
