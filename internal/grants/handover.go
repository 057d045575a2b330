package grants

import (
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// longestHandover is many of the periods in which a static kubelet gives each shared container the pool.
const longestHandover = 2 * time.Minute

// handover is the time after a static kubelet has been given the grants, and before it has moved the
// shared containers off them. Those only inherit the pool, so the cgroups stay as they are meanwhile.
type handover struct {
	granted cpuset.Set
	until   time.Time
}

func (m *Manager) beginHandover(rules Rules) {
	if !rules.KubeletPinsCPUs {
		m.handover = handover{}
	} else if m.enforcing() && !m.rules.KubeletPinsCPUs {
		m.handover = handover{m.state.Exclusive(), m.now().Add(longestHandover)}
	}
}

func (m *Manager) handingOver() bool {
	granted := m.handover.granted
	// On cgroup v1 nothing inherits, and the kubelet can write no set that is outside its parent's.
	if granted.IsEmpty() || m.cgroupV1 || m.now().After(m.handover.until) {
		return false
	}
	for _, p := range m.pods {
		for _, c := range p.containers {
			if cpus := c.Resources.CPUs; c.State == workload.Running && (cpus.IsEmpty() || cpus.Overlaps(granted) && cpus.Len() != c.Resources.WholeCPUs()) {
				return true
			}
		}
	}
	m.handover = handover{}
	return false
}

// HandingOver reports whether the cgroups still wait for a static kubelet to take them up.
func (m *Manager) HandingOver() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.handingOver()
}
