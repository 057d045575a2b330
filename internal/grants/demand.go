package grants

import (
	"maps"
	"slices"

	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// wanted returns what p would hold if there were room.
func (m *Manager) wanted(p *pod) placement.Pod {
	demand := m.asked(p)
	if p.layout != workload.OwnCgroups {
		for i := range demand.Containers {
			entry := &demand.Containers[i]
			entry.CPUs, entry.Memory, entry.Frozen = 0, nil, false
		}
	}
	return demand
}

// asked returns what p asks for. The API gives the order and roles
// of its containers, and the sizes of those not yet created. The runtime gives the other
// sizes, since the API's may hold a resize that the kubelet has deferred.
func (m *Manager) asked(p *pod) placement.Pod {
	if spec := m.spec(p.UID); spec != nil && spec != p.spec {
		p.spec, p.template, p.annotations = spec, workload.Demand(workload.Allocated(spec)), spec.Annotations
	}
	demand := placement.Pod{UID: p.UID, Containers: slices.Clone(p.template.Containers)}
	laterRuns := false
	for i := len(demand.Containers) - 1; i >= 0; i-- {
		entry := &demand.Containers[i]
		c := p.containers[entry.Name]
		entry.Finished = entry.Role == placement.Init && !c.live() && (entry.Finished || laterRuns || c != nil && c.Succeeded)
		laterRuns = laterRuns || c.live()
	}
	anyLive := slices.ContainsFunc(slices.Collect(maps.Values(p.containers)), (*container).live)
	for _, name := range slices.Sorted(maps.Keys(p.containers)) {
		if c := p.containers[name]; indexOf(demand, name) < 0 {
			// Without the API, one that succeeded while another runs counts as an init container.
			demand.Containers = append(demand.Containers, placement.Container{Name: name, Finished: c.Succeeded && anyLive})
		}
	}
	held := m.held(p)
	for i := range demand.Containers {
		m.size(p, &demand.Containers[i], held)
	}
	return demand
}

func (m *Manager) size(p *pod, entry *placement.Container, held placement.Placement) {
	c, asks := p.containers[entry.Name], entry.Burstable || p.spec == nil
	// Under pod-level resources a container's limits may be the pod's, which grant nothing.
	if c != nil && (p.spec == nil || !workload.HasPodResources(p.spec)) {
		entry.CPUs = c.Resources.WholeCPUs()
		entry.Memory = withLimit(entry.Memory, c.Resources.MemoryLimit)
		if p.spec == nil && c.Resources.HugePages {
			entry.Memory = nil // nodes chosen without them might have none
		}
		entry.DeviceNodes = c.Devices.Nodes
		*entry = workload.Annotate(*entry, p.annotations)
	}
	if p.QoS != workload.Guaranteed {
		entry.Memory, entry.Burstable = nil, true
		if !asks || c != nil && !c.Resources.AsksByName(p.annotations, c.Name) || m.cgroupV1 || !m.rules.Policy.AllowBurstable {
			entry.CPUs = 0
		}
	}
	if !m.rules.Policy.Static || entry.Finished {
		entry.CPUs = 0
	}
	if !m.rules.Policy.Memory.Static || entry.Finished {
		entry.Memory = nil
	}
	if c == nil {
		entry.Movable, entry.Frozen = true, false
		return
	}
	running := c.State == workload.Running
	resized := !p.fits(*entry, held.Grant(entry.Name))
	entry.Frozen = entry.Frozen && running && m.rules.Policy.Static
	// Memory that is not pinned yet can only be pinned together with the CPUs.
	g := held.Grant(entry.Name)
	unpinned := lacksMemory(*entry, g) && (!running || g.CPUs.IsEmpty())
	entry.Movable = c.displaced || unpinned || c.State == workload.Created && c.Attempt == 0 || resized && m.rules.AllowMove
	if running { // a restart policy moves a container only while it is stopped
		entry.RestartsForCPU, entry.RestartsForMemory = false, false
	}
}

func lacksMemory(entry placement.Container, g placement.Grant) bool {
	return len(entry.Memory) > 0 && g.Mems.IsEmpty()
}

// fits reports whether the grant has the size that entry asks for.
func (p *pod) fits(entry placement.Container, g placement.Grant) bool {
	return entry.CPUs == g.CPUs.Len() && slices.Equal(entry.Memory, p.charged[entry.Name])
}

// only returns demand with every container that asks rejects cut to what it holds now.
func (m *Manager) only(p *pod, demand placement.Pod, asks func(placement.Container) bool) placement.Pod {
	held := m.held(p)
	demand.Containers = slices.Clone(demand.Containers)
	for i, entry := range demand.Containers {
		if !entry.Finished && !asks(entry) {
			entry.CPUs, entry.Memory = held.Grant(entry.Name).CPUs.Len(), p.charged[entry.Name]
			entry.Movable = p.containers[entry.Name] == nil
			demand.Containers[i] = entry
		}
	}
	return demand
}

func named(name string) func(placement.Container) bool {
	return func(entry placement.Container) bool { return entry.Name == name }
}

func indexOf(demand placement.Pod, name string) int {
	return slices.IndexFunc(demand.Containers, named(name))
}

// withLimit returns memory with its ordinary part set to limit.
func withLimit(memory []placement.Memory, limit int64) []placement.Memory {
	var result []placement.Memory
	if limit > 0 {
		result = append(result, placement.Memory{Bytes: limit})
	}
	for _, m := range memory {
		if m.PageBytes != 0 {
			result = append(result, m)
		}
	}
	return result
}
