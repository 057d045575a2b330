package grants

import (
	"maps"
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

func (m *Manager) enforcing() bool { return m.rules.Mode == config.Enforce && m.listed }

// acting reports whether the manager asks for changes to cgroups and to the runtime's record.
func (m *Manager) acting() bool { return m.enforcing() || m.keeping() }

// Layout returns what the cgroups should hold, or false when they are to be left alone.
func (m *Manager) Layout() (cgroup.Layout, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.acting() || m.handingOver() {
		return cgroup.Layout{}, false
	}
	online := m.rules.Machine.Online
	layout := cgroup.Layout{Online: online, Possible: m.rules.Possible, Fence: m.fence(), Pool: m.pool()}
	if m.rules.KubeletPinsCPUs {
		layout.Pool, layout.KubeletsLeaves = online, true
		return layout, true
	}
	layout.Pods = map[string]cgroup.Pod{}
	for uid, p := range m.pods {
		if p.QoS == workload.Guaranteed || p.MayPin() && !m.cgroupV1 {
			layout.Pods[uid] = m.podLayout(p, layout.Pool)
		}
	}
	return layout, true
}

func (m *Manager) podLayout(p *pod, pool cpuset.Set) cgroup.Pod {
	held := m.inForce(p)
	result := cgroup.Pod{Burstable: p.QoS == workload.Burstable, Exclusive: held.CPUs(), Partitions: m.partitions(p)}
	if p.resize != nil {
		result.Exclusive = result.Exclusive.Union(p.resize.leaving)
	}
	if result.Exclusive.IsEmpty() {
		pool = m.rules.Machine.Online
	}
	for _, id := range p.sandboxes {
		result.Leaves = append(result.Leaves, cgroup.Leaf{ID: id, CPUs: pool})
	}
	for name, c := range p.containers {
		g := held.Grant(name)
		// runc fails a start if systemd replaces the scope's device filter while runc does so too.
		leaf := cgroup.Leaf{ID: c.ID, CPUs: g.CPUs, FileOnly: m.skipRuntimeUpdate(c) || c.State == workload.Created}
		result.Fenced = result.Fenced || c.live() && !c.Resources.CPUs.IsEmpty() && !c.Resources.CPUs.Equal(g.CPUs)
		switch {
		case !c.live() || g.CPUs.IsEmpty() && c.leftToPlugin(result.Exclusive, pool) || p.resize != nil && p.resize.container == name:
		case g.CPUs.IsEmpty():
			leaf.CPUs = pool
			result.Leaves = append(result.Leaves, leaf)
		case m.cgroupV1 || (m.skipRuntimeUpdate(c) || c.misread || !c.Resources.CPUs.Equal(g.CPUs)) && !m.fixed(p, c, g):
			// A grant is the runtime's to write once it is in the record, but cgroup v1 forgets a CPU that was offline.
			result.Leaves = append(result.Leaves, leaf)
		}
	}
	return result
}

func (m *Manager) skipRuntimeUpdate(c *container) bool {
	return c.Devices.HookedGPU && !m.rules.AllowGPUDisruption
}

// Correction is a container whose record in the runtime differs from its grant.
type Correction struct {
	Pod       workload.Pod
	Container workload.Container
	Sets      Sets
	// LiftQuota takes the quota out of the record, as a static kubelet does for its grants.
	LiftQuota bool
	// SkipRuntimeUpdate is true when an update might cut the container off from its GPUs.
	SkipRuntimeUpdate bool
}

// Corrections returns the updates that would bring the runtime's record up to date.
func (m *Manager) Corrections() []Correction {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.acting() {
		return nil
	}
	var all []Correction
	for _, p := range append(m.byAge(), m.inKubeletsPool()...) {
		held := m.inForce(p)
		for name, c := range p.containers {
			if p.layout != workload.OwnCgroups || !p.MayPin() && !c.kubeletsPool {
				continue
			}
			g := held.Grant(name)
			lifts := m.now().Before(m.handover.until) && c.Resources.Quota > 0 && !c.Resources.CPUs.IsEmpty() && c.Resources.CPUs.IsSubsetOf(m.handover.granted)
			if sets := m.correction(g, c, c.Resources); c.State == workload.Running && p.resize == nil && (lifts || !sets.IsEmpty()) && !m.fixed(p, c, g) {
				all = append(all, Correction{p.Pod, c.Container, sets, lifts, m.skipRuntimeUpdate(c)})
			}
		}
	}
	return all
}

// inKubeletsPool returns the pods of the shared classes that a static kubelet may have confined. Once that
// has handed over, they would never regain a freed CPU.
func (m *Manager) inKubeletsPool() (all []*pod) {
	for _, p := range m.pods {
		if !p.MayPin() && slices.ContainsFunc(slices.Collect(maps.Values(p.containers)), func(c *container) bool { return c.kubeletsPool }) {
			all = append(all, p)
		}
	}
	return all
}

// Corrected notes that the runtime has stored a correction.
func (m *Manager) Corrected(done Correction) {
	m.mu.Lock()
	defer m.unlockChanged()
	if p := m.pods[done.Pod.UID]; p != nil {
		c := p.containers[done.Container.Name]
		// A hook has told of the outcome already, unless the record is as it was.
		if c != nil && c.ID == done.Container.ID &&
			c.Resources.CPUs.Equal(done.Container.Resources.CPUs) && c.Resources.Mems.Equal(done.Container.Resources.Mems) {
			c.Resources = c.Resources.Merge(workload.Resources{CPUs: done.Sets.CPUs, Mems: done.Sets.Mems})
			if done.LiftQuota {
				c.Resources.Quota = -1
			}
		}
	}
}

// correction returns the sets that make record show the grant. A stored set
// cannot be removed, so one that no longer holds is replaced by the whole machine. On cgroup v1
// that would fail each later update, so it is replaced by the fence and follows that.
func (m *Manager) correction(g placement.Grant, c *container, record workload.Resources) Sets {
	var sets Sets
	if c.foreign && !holds(g) {
		return sets
	}
	switch {
	case m.rules.KubeletPinsCPUs || g.CPUs.Equal(record.CPUs):
	case !g.CPUs.IsEmpty():
		sets.CPUs = g.CPUs
	case m.cgroupV1:
		if fence := m.fence(); !record.CPUs.Equal(fence) {
			sets.CPUs = fence
		}
	case m.isGrant(record.CPUs):
		sets.CPUs = m.rules.Possible
	}
	switch {
	case m.rules.KubeletPinsMemory || g.Mems.Equal(record.Mems):
	case !g.Mems.IsEmpty():
		sets.Mems = g.Mems
	case !m.memoryNodes().IsSubsetOf(record.Mems):
		sets.Mems = m.memoryNodes()
	}
	return sets
}

// memoryNodes returns the nodes that have memory, or all of them where sizes are unknown.
func (m *Manager) memoryNodes() cpuset.Set {
	var all, sized []int
	for _, node := range m.rules.Machine.Nodes {
		all = append(all, node.ID)
		if node.MemoryBytes > 0 {
			sized = append(sized, node.ID)
		}
	}
	if len(sized) == 0 {
		return cpuset.Of(all...)
	}
	return cpuset.Of(sized...)
}

// fixed reports whether c has fixed its CPUs and lost some to hotplug alone.
// Its record then stays, so that it gets them back when they return.
func (m *Manager) fixed(p *pod, c *container, g placement.Grant) bool {
	if g.CPUs.IsEmpty() || g.CPUs.Equal(c.Resources.CPUs) || !g.CPUs.Equal(c.Resources.CPUs.Intersection(m.rules.Machine.Online)) {
		return false
	}
	if m.rules.WindDown {
		return m.fixesCPUs(p, c)
	}
	wanted := m.wanted(p)
	return wanted.Containers[indexOf(wanted, c.Name)].Frozen
}
