package grants

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// View is a copy of the manager's state at one moment.
type View struct {
	Rules Rules
	// Listed is false until the runtime has been listed; Pods may be incomplete before.
	Listed bool
	// CgroupV1 is true on cgroup v1.
	CgroupV1 bool
	// Pool is the shared pool, and MemoryNodes what an unpinned container may use. Both are empty while Off.
	Pool, MemoryNodes cpuset.Set
	// Withheld are reserved CPUs that running containers with fixed CPUs still hold.
	Withheld cpuset.Set
	// Pods is ordered by namespace and name.
	Pods []Pod
	// KeptPool is the pool beside the kept grants. It is empty unless the manager winds down.
	KeptPool cpuset.Set
}

// InForce returns what a wind-down holds the node to: the mode Enforce, a policy that confines
// nothing, and the kept grants. Outside a wind-down it returns v.
func (v View) InForce() View {
	if v.KeptPool.IsEmpty() {
		return v
	}
	v.Rules.Mode, v.Rules.Policy, v.Pool, v.Withheld = config.Enforce, placement.Policy{}, v.KeptPool, cpuset.Set{}
	v.Pods = slices.Clone(v.Pods)
	for i := range v.Pods {
		var containers []Container
		for _, c := range v.Pods[i].Containers {
			if c.Grant, c.Pinned, c.Problem = c.Kept, nil, nil; c.ID != "" {
				containers = append(containers, c)
			}
		}
		v.Pods[i].Containers = containers
	}
	return v
}

// Grants reports whether any container has a grant.
func (v View) Grants() bool {
	return slices.ContainsFunc(v.Pods, func(p Pod) bool {
		return slices.ContainsFunc(p.Containers, func(c Container) bool { return holds(c.Grant) })
	})
}

// Pod is one pod of a View.
type Pod struct {
	workload.Pod
	// Containers is ordered by name.
	Containers []Container
	// Resizing is true between an update's hook and the runtime's confirmation.
	Resizing bool
	Layout   workload.Layout
	// Tuning is what its annotations ask of the host, unless the runtime sees to that itself.
	Tuning workload.Tuning
	// NoPartitions says why its grants are no partitions, if the cause is in the pod.
	NoPartitions string
}

// Container is the latest run of a container. Its ID is empty if it is not created yet.
type Container struct {
	workload.Container
	// Grant is only what it would hold while the mode is Observe.
	Grant placement.Grant
	// Pinned is the memory that its grant was placed for.
	Pinned []placement.Memory
	// Kept is what it really holds during a wind-down.
	Kept    placement.Grant
	Problem *Problem
}

// View returns a copy of the manager's state.
func (m *Manager) View() View {
	m.mu.Lock()
	defer m.mu.Unlock()
	view := m.frame()
	view.Pods = make([]Pod, 0, len(m.pods))
	for _, p := range m.pods {
		view.Pods = append(view.Pods, m.viewOf(p))
	}
	slices.SortFunc(view.Pods, func(x, y Pod) int {
		return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name), cmp.Compare(x.UID, y.UID))
	})
	return view
}

// ViewOf returns a View that holds one pod, or none if that is unknown.
func (m *Manager) ViewOf(uid string) View {
	m.mu.Lock()
	defer m.mu.Unlock()
	view := m.frame()
	if p := m.pods[uid]; p != nil {
		view.Pods = []Pod{m.viewOf(p)}
	}
	return view
}

// HasProblems reports whether any container has a Problem. It costs far less than a View.
func (m *Manager) HasProblems() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.pods {
		if len(p.problems) > 0 {
			return true
		}
	}
	return false
}

// Pinning reports whether the manager confines any container to CPUs or memory nodes of its choice.
func (m *Manager) Pinning() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pinning()
}

func (m *Manager) pinning() bool {
	policy := m.rules.Policy
	return m.enforcing() && !m.rules.KubeletPinsCPUs && (policy.Static || policy.Memory.Static || policy.Options.StrictReservation)
}

// State returns a copy of the placement state, or nil while Off.
func (m *Manager) State() *placement.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state == nil {
		return nil
	}
	return m.state.Clone()
}

func (m *Manager) frame() View {
	view := View{Rules: m.rules, Listed: m.listed, CgroupV1: m.cgroupV1, Withheld: m.withheld}
	if m.state != nil {
		view.Pool, view.MemoryNodes = m.state.Shared(), m.memoryNodes()
	}
	if m.keeping() {
		view.KeptPool, view.MemoryNodes = m.pool(), m.memoryNodes()
	}
	return view
}

func (m *Manager) viewOf(p *pod) Pod {
	held := m.held(p)
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.containers)), maps.Keys(p.problems))
	for _, g := range held.Grants {
		if holds(g) {
			names = append(names, g.Container)
		}
	}
	slices.Sort(names)
	view := Pod{Pod: p.Pod, Resizing: p.resize != nil, Layout: p.layout}
	if p.MayPin() {
		view.Tuning, view.NoPartitions = workload.TuningOf(p.annotations), m.whyNoPartitions(p)
	}
	for _, name := range slices.Compact(names) {
		next := Container{Container: workload.Container{Name: name}, Grant: held.Grant(name), Pinned: p.charged[name]}
		if c := p.containers[name]; c != nil {
			next.Container = c.Container
			next.Foreign, next.FromKubelet = c.foreign, c.kubeletsPool
			if c.Applied != nil && workload.TunedByCRIO(p.annotations) {
				view.Tuning = workload.Tuning{}
			}
		}
		if m.rules.WindDown {
			next.Kept = m.inForce(p).Grant(name)
		}
		if problem := p.problems[name]; problem != nil {
			next.Problem = new(*problem)
		}
		view.Containers = append(view.Containers, next)
	}
	return view
}

// Runs reports whether the runtime has a container of a pod that has not exited.
func (m *Manager) Runs(uid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pods[uid]
	return p != nil && slices.ContainsFunc(slices.Collect(maps.Values(p.containers)), (*container).live)
}

// Stopped reports whether a pod's containers have all exited and will not start again, which its status shows only later.
func (m *Manager) Stopped(uid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.pods[uid]
	if p == nil || p.spec == nil || p.spec.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return false
	}
	return !slices.ContainsFunc(p.spec.Spec.Containers, func(spec corev1.Container) bool {
		c := p.containers[spec.Name]
		return c == nil || c.live() || !c.Succeeded && p.spec.Spec.RestartPolicy != corev1.RestartPolicyNever
	})
}
