package grants

import (
	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// annotations returns what to note in the record of c, which is about to be created.
func (m *Manager) annotations(p *pod, c *container) map[string]string {
	switch {
	case holds(m.held(p).Grant(c.Name)):
		return map[string]string{workload.OwnerAnnotation: workload.OwnerAgent}
	case c.foreign || m.pinning():
		return map[string]string{workload.OwnerAnnotation: workload.OwnerNone}
	}
	return nil
}

// setByPlugin reports whether r, which the agent has not written, has a cpuset that is not the kubelet's.
func (m *Manager) setByPlugin(r workload.Resources) bool {
	return !r.CPUs.IsEmpty() && !m.rules.KubeletPinsCPUs || !r.Mems.IsEmpty() && !m.rules.KubeletPinsMemory
}

// takeOver ends another plugin's say over the containers of p that hold a grant.
func (m *Manager) takeOver(p *pod) {
	for name, c := range p.containers {
		c.foreign = c.foreign && !holds(m.held(p).Grant(name))
	}
}

// leftToPlugin reports whether c's CPUs are another plugin's, and keep it off those that its pod holds.
// A set with no CPU in the pool would get all of the pod's.
func (c *container) leftToPlugin(exclusive, pool cpuset.Set) bool {
	cpus := c.Resources.CPUs
	return c.foreign && !cpus.IsEmpty() && (exclusive.IsEmpty() || !cpus.Overlaps(exclusive) && cpus.Overlaps(pool))
}
