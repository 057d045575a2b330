package grants

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// SandboxStarted records a new sandbox.
func (m *Manager) SandboxStarted(sandbox workload.Sandbox) {
	m.mu.Lock()
	defer m.unlockChanged()
	m.touch(sandbox).addSandbox(sandbox.ID)
}

// SandboxStopped records the end of a sandbox, and frees the pod's CPUs unless it will run again.
func (m *Manager) SandboxStopped(sandbox workload.Sandbox) {
	m.mu.Lock()
	defer m.unlockChanged()
	if m.pods[sandbox.UID] == nil {
		return
	}
	p := m.touch(sandbox)
	p.sandboxes = slices.DeleteFunc(p.sandboxes, func(id string) bool { return id == sandbox.ID })
	if m.ended(p) {
		m.drop(p)
	}
}

// Record notes a container's new state or limits, and confirms a resize that they show.
// It reports whether the Layout may now differ from the cgroups.
func (m *Manager) Record(sandbox workload.Sandbox, c workload.Container) (unsettled bool) {
	m.mu.Lock()
	defer m.unlockChanged()
	// The runtime also reports a stop for a creation that failed. A listing finds real runs.
	if p := m.pods[sandbox.UID]; c.State == workload.Exited && (p == nil || p.containers[c.Name] == nil || p.containers[c.Name].ID != c.ID) {
		return false
	}
	p := m.touch(sandbox)
	resizing := p.resize != nil
	m.record(p, c)
	if c.State == workload.Exited && !m.withheld.IsEmpty() {
		m.readopt()
	}
	if m.rules.WindDown {
		return p.MayPin()
	}
	held := m.held(p)
	return resizing || !held.CPUs().IsEmpty() && held.Grant(c.Name).CPUs.IsEmpty()
}

// touch returns the sandbox's pod and marks it as changed by a hook.
func (m *Manager) touch(sandbox workload.Sandbox) *pod {
	p := m.podOf(sandbox)
	m.hooks++
	p.touched = m.hooks
	return p
}

func (m *Manager) podOf(sandbox workload.Sandbox) *pod {
	p := m.pods[sandbox.UID]
	if p == nil {
		p = &pod{
			Pod:         sandbox.Pod,
			annotations: sandbox.Annotations,
			containers:  map[string]*container{},
			charged:     map[string][]placement.Memory{},
			problems:    map[string]*Problem{},
			seen:        m.now(),
		}
		m.pods[sandbox.UID] = p
	}
	p.handler, p.layout = cmp.Or(sandbox.Handler, p.handler), max(p.layout, sandbox.Layout)
	return p
}

func (p *pod) addSandbox(id string) {
	if !slices.Contains(p.sandboxes, id) {
		p.sandboxes = append(p.sandboxes, id)
	}
}

// record stores c unless a later run of it is known. It reports whether c is a new run.
func (m *Manager) record(p *pod, c workload.Container) bool {
	known := p.containers[c.Name]
	c.Resources = m.actualSize(p, known, c)
	if known != nil && known.ID == c.ID {
		known.kubeletsPool = known.kubeletsPool || m.rules.KubeletPinsCPUs
		// A plugin that runs after the agent's hook shows its work only when the container starts.
		if known.State == workload.Created && known.Resources.CPUs.IsEmpty() && known.Resources.Mems.IsEmpty() {
			known.foreign = m.setByPlugin(c.Resources)
		}
		c.State = max(c.State, known.State)
		c.Succeeded = c.Succeeded || known.Succeeded
		c.Devices = known.Devices
		was := known.Resources
		known.Container, known.inspected = c, m.spec(p.UID)
		m.followResize(p, known, was)
		m.confirm(p, known)
		return false
	}
	next := &container{Container: c, inspected: m.spec(p.UID), foreign: c.Foreign, kubeletsPool: c.FromKubelet || m.rules.KubeletPinsCPUs}
	if known != nil {
		retried := known.State == workload.Created && c.State == workload.Running && c.Attempt == known.Attempt
		if !retried && c.Attempt <= known.Attempt && (known.live() || !next.live()) {
			return false
		}
		next.displaced, next.inherited = known.displaced, known.inherited.Merge(known.Resources)
	}
	p.containers[c.Name] = next
	return true
}

// ended reports whether nothing of p runs or will run. A pod whose sandbox died gets
// a new one, and keeps its CPUs meanwhile.
func (m *Manager) ended(p *pod) bool {
	if len(p.sandboxes) > 0 {
		return false
	}
	for _, c := range p.containers {
		if c.State == workload.Running {
			return false
		}
	}
	spec := m.spec(p.UID)
	return spec == nil || spec.DeletionTimestamp != nil ||
		spec.Status.Phase == corev1.PodSucceeded || spec.Status.Phase == corev1.PodFailed
}

func (m *Manager) drop(p *pod) {
	if cpus := m.held(p).CPUs(); !cpus.IsEmpty() {
		m.notify(Notice{Kind: Released, Pod: p.Pod, Message: "CPUs " + cpus.String() + " return to the shared pool"})
	}
	if m.state != nil {
		m.endResize(p)
		m.state.Remove(p.UID)
	}
	delete(m.pods, p.UID)
}

func (m *Manager) dropEnded() {
	for _, p := range m.pods {
		if m.ended(p) {
			m.drop(p)
		}
	}
}
