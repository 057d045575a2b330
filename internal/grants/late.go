package grants

import (
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Unplaced is a running container that is due its first grant.
type Unplaced struct {
	Pod      workload.Pod
	Name, ID string
}

// Unplaced returns the containers whose memory is worth a look before Reconcile.
func (m *Manager) Unplaced() (all []Unplaced) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.pods {
		if !m.deciding(p) || !m.rules.Policy.Static || len(p.problems) > 0 {
			continue
		}
		for name, c := range p.containers {
			if c.State == workload.Running && m.held(p).Grant(name).CPUs.IsEmpty() && c.Resources.WholeCPUs() > 0 {
				all = append(all, Unplaced{p.Pod, name, c.ID})
			}
		}
	}
	return all
}

// NoteMemory says on which NUMA node most of a container's memory is.
func (m *Manager) NoteMemory(of Unplaced, node int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.pods[of.Pod.UID]; p != nil && p.containers[of.Name] != nil {
		p.containers[of.Name].usedNodes = cpuset.Of(node)
	}
}

// placeNearMemory is place, but first tries each running container's first grant where its memory is. Devices come before that.
func (m *Manager) placeNearMemory(p *pod, demand placement.Pod) *placement.Refusal {
	near, drawn := placement.Pod{UID: demand.UID, Containers: slices.Clone(demand.Containers)}, false
	for i, entry := range near.Containers {
		if c := p.containers[entry.Name]; c.live() && !c.usedNodes.IsEmpty() && entry.DeviceNodes.IsEmpty() && !holds(m.held(p).Grant(entry.Name)) {
			near.Containers[i].DeviceNodes, drawn = c.usedNodes, true
		}
	}
	if !drawn {
		return m.place(p, demand)
	}
	placed, err := m.state.Clone().Place(near)
	if err != nil {
		return m.place(p, demand)
	}
	for i := range placed.Grants {
		if !near.Containers[i].DeviceNodes.Equal(demand.Containers[i].DeviceNodes) {
			placed.Grants[i].Why = "placed while it ran, with a preference for NUMA node " + near.Containers[i].DeviceNodes.String() + ", which has most of its memory"
		}
	}
	m.restore(p, holding{demand, placed})
	return nil
}
