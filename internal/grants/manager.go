// Package grants is the one owner of who holds which CPUs and memory nodes.
//
// It keeps no checkpoint: the runtime's record of each container is the truth from
// which it starts. It does no I/O, so that runtime hooks can call it.
package grants

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/numa"
)

// Rules is everything but pods that decisions depend on.
type Rules struct {
	// Mode is Off to only follow the runtime, Observe to decide but refuse and change nothing, or Enforce.
	Mode config.Mode
	// Release goes with Enforce and a policy that confines nothing.
	Release bool
	// WindDown is for Off and Observe after Enforce. Running containers keep their
	// grants, and all else that was enforced is undone.
	WindDown bool
	Machine  *numa.Machine
	// Possible is every CPU that the machine could have. As a cpuset it means "inherit".
	Possible cpuset.Set
	Policy   placement.Policy
	// AllowMove lets a resize move a running container.
	AllowMove bool
	// AllowGPUDisruption lets the agent update a container whose GPUs a hook injected.
	AllowGPUDisruption bool
	// Partitions has the kernel keep every other cgroup off a grant. AllowIsolated lets a pod ask for the type isolated.
	Partitions, AllowIsolated bool
	// KubeletPinsCPUs and KubeletPinsMemory leave those sets of every container to the kubelet.
	KubeletPinsCPUs, KubeletPinsMemory bool
}

// Manager holds the pods of one node with their grants. It is safe for concurrent use.
type Manager struct {
	spec func(uid string) *corev1.Pod
	// deliver takes notices of what really happens.
	deliver func(Notice)
	now     func() time.Time
	changes notify.Signal

	mu    sync.Mutex
	rules Rules
	// state is nil while the mode is Off.
	state *placement.State
	pods  map[string]*pod
	// listed is true once the runtime has been listed. Nothing is decided before.
	listed bool
	// keptKnown is true once a wind-down has found the grants that it keeps.
	keptKnown bool
	// cgroupV1 is true on cgroup v1; see Listing.CgroupV1.
	cgroupV1 bool
	// hooks counts the hooks so far, to tell which pods changed while the runtime was being listed.
	hooks uint64
	// withheld are reserved CPUs that running containers with fixed CPUs still hold.
	withheld cpuset.Set
	handover handover
}

type pod struct {
	workload.Pod
	annotations map[string]string
	// handler and layout are those of its sandboxes.
	handler string
	layout  workload.Layout
	// sandboxes are the IDs of the ready sandboxes.
	sandboxes  []string
	containers map[string]*container
	// spec is the last API object seen, and template the demand that it makes.
	spec     *corev1.Pod
	template placement.Pod
	// charged is the memory that each container's grant was placed for.
	charged  map[string][]placement.Memory
	problems map[string]*Problem
	resize   *resize
	touched  uint64
	seen     time.Time
}

// container is the latest run of a container.
type container struct {
	workload.Container
	// inherited is what an earlier run held, if this one was created without the agent.
	inherited workload.Resources
	// inspected is the pod's API object at the time that the runtime's record was read.
	inspected *corev1.Pod
	// displaced is true while part of its grant is lost to hotplug or new rules.
	displaced bool
	// foreign is true when it was created with another plugin's cpuset, and has held no grant.
	foreign bool
	// misread is true once a listing has shown another cpuset than the manager had for this run.
	// The agent may have overwritten the runtime's meanwhile, so it keeps the cgroup right itself.
	misread bool
	// kubeletsPool is true while its record may hold the pool of a static kubelet.
	kubeletsPool bool
	// usedNodes is where most of its memory was when it last ran without a grant.
	usedNodes cpuset.Set
	// kept is the grant that it keeps during a wind-down.
	kept Sets
}

func (c *container) live() bool { return c != nil && c.State != workload.Exited }

// New returns a manager whose mode is Off. spec returns a pod from a local cache, or nil.
// Neither it nor deliver may block or call the manager.
func New(spec func(uid string) *corev1.Pod, deliver func(Notice), now func() time.Time) *Manager {
	return &Manager{spec: spec, deliver: deliver, now: now, pods: map[string]*pod{}}
}

// Changed returns a channel that the next call which may change a View closes.
func (m *Manager) Changed() <-chan struct{} { return m.changes.Changed() }

func (m *Manager) unlockChanged() {
	m.mu.Unlock()
	m.changes.Notify()
}

// notify tells of a decision, which under Observe has no effect.
func (m *Manager) notify(n Notice) {
	n.Observed = m.rules.Mode != config.Enforce
	m.deliver(n)
}

// SetRules keeps every grant that is still valid; Reconcile places the others again.
// An error leaves the manager as it was.
func (m *Manager) SetRules(rules Rules) error {
	m.mu.Lock()
	defer m.unlockChanged()
	if rules.KubeletPinsCPUs {
		rules.Policy.Static = false
	}
	if rules.KubeletPinsMemory {
		rules.Policy.Memory = placement.MemoryPolicy{}
	}
	rules.WindDown = rules.WindDown && rules.Mode != config.Enforce
	m.beginHandover(rules)
	if err := m.rebuild(rules); err != nil {
		return err
	}
	if rules.WindDown {
		m.trimKept()
	} else {
		m.forgetKept()
	}
	return nil
}

// deciding reports whether the manager places p.
func (m *Manager) deciding(p *pod) bool {
	return m.state != nil && m.listed && p.MayPin()
}

func (m *Manager) held(p *pod) placement.Placement {
	if m.state == nil {
		return placement.Placement{}
	}
	held, _ := m.state.Placement(p.UID)
	return held
}

func holds(g placement.Grant) bool { return !g.CPUs.IsEmpty() || !g.Mems.IsEmpty() }
