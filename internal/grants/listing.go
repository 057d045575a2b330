package grants

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// Listing is one listing of the runtime. Hooks may run while it is being made.
type Listing struct {
	began uint64
	// current holds the state of each container whose record need not be read again.
	current map[string]workload.State
	spec    func(uid string) *corev1.Pod
	// before holds the pod's API object from just before each record was read, by container ID.
	before map[string]*corev1.Pod

	// CgroupV1 is true on cgroup v1, where the runtime cannot apply a set that is outside the pod's.
	CgroupV1 bool
	// Cgroups holds every pod that has a cgroup, by UID.
	Cgroups   map[string]workload.QoS
	Sandboxes []workload.Sandbox
	// Present holds the ID of every container that was listed.
	Present map[string]bool
	// Read holds the records that were read, by pod UID, earlier runs first.
	Read map[string][]workload.Container
	// Leaves is nil unless the manager asks for the cpusets of the Guaranteed containers' cgroups,
	// by container ID. Pool is then the set that the kernel gives to shared pods.
	Leaves map[string]cpuset.Set
	Pool   cpuset.Set
}

// BeginListing returns an empty Listing. Call it before asking the runtime.
func (m *Manager) BeginListing() *Listing {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &Listing{
		began:   m.hooks,
		current: map[string]workload.State{},
		spec:    m.spec,
		before:  map[string]*corev1.Pod{},
		Present: map[string]bool{},
		Read:    map[string][]workload.Container{},
	}
	if m.rules.WindDown && !m.keptKnown {
		s.Leaves = map[string]cpuset.Set{}
	}
	for _, p := range m.pods {
		spec := m.spec(p.UID)
		for _, c := range p.containers {
			// Without hooks, a change in the API is the only sign of a resize.
			if p.resize == nil && (c.inspected == spec || !c.live()) {
				s.current[c.ID] = c.State
			}
		}
	}
	return s
}

// Knows reports whether the manager's record of a container in that state is current.
func (s *Listing) Knows(id string, state workload.State) bool {
	known, ok := s.current[id]
	return ok && known == state
}

// Reading is called before a container's record is read, so that a later resize counts as news.
func (s *Listing) Reading(uid, id string) { s.before[id] = s.spec(uid) }

// Merge takes in a listing and adopts the grants that it shows. Pods that a hook
// changed since the listing began are left as they are.
func (m *Manager) Merge(s *Listing) {
	m.mu.Lock()
	defer m.unlockChanged()
	m.cgroupV1 = s.CgroupV1
	ready := map[string][]string{}
	for _, sandbox := range s.Sandboxes {
		m.podOf(sandbox)
		if sandbox.Ready {
			ready[sandbox.UID] = append(ready[sandbox.UID], sandbox.ID)
		}
	}
	adopt := !m.listed || !m.withheld.IsEmpty()
	for uid, p := range m.pods {
		if p.touched > s.began {
			continue
		}
		if _, ok := s.Cgroups[uid]; !ok {
			m.drop(p)
			continue
		}
		p.sandboxes = ready[uid]
		for _, c := range p.containers {
			// One that is still being created is not listed yet.
			if !s.Present[c.ID] && (c.State == workload.Running || len(p.sandboxes) == 0) {
				c.State = workload.Exited
			}
		}
		for _, c := range s.Read[uid] {
			adopt = m.discover(p, c) || adopt
			if before, ok := s.before[c.ID]; ok && p.containers[c.Name].ID == c.ID {
				p.containers[c.Name].inspected = before
			}
		}
	}
	m.dropEnded()
	m.listed = true
	if s.Leaves != nil && m.rules.WindDown && !m.keptKnown {
		m.keepRecorded(s)
		adopt = true
	}
	if adopt {
		m.readopt()
	}
}

// Synchronize takes in the live containers, by pod UID, that NRI reports on connecting.
// Those that ended while it was away are left for the next listing.
func (m *Manager) Synchronize(sandboxes []workload.Sandbox, containers map[string][]workload.Container) {
	m.mu.Lock()
	defer m.unlockChanged()
	adopt := false
	for _, sandbox := range sandboxes {
		p := m.touch(sandbox)
		p.addSandbox(sandbox.ID)
		for _, c := range containers[p.UID] {
			// One that is new to the manager was created without the agent.
			c.Foreign = m.listed && m.setByPlugin(c.Resources)
			adopt = m.discover(p, c) || adopt
		}
	}
	if adopt {
		m.readopt()
	}
}

// discover records c and reports whether it is a new run that may hold a grant.
func (m *Manager) discover(p *pod, c workload.Container) bool {
	if known := p.containers[c.Name]; known != nil && known.ID == c.ID && !known.Resources.CPUs.Equal(c.Resources.CPUs) {
		known.misread = true
	}
	recorded := !c.Resources.CPUs.IsEmpty() || !c.Resources.Mems.IsEmpty()
	return m.record(p, c) && recorded && p.MayPin() && !m.ended(p)
}
