package grants

import (
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Sets are cpusets for the runtime to store. An empty one is left as it is.
type Sets struct {
	CPUs, Mems cpuset.Set
}

// IsEmpty reports whether there is nothing to store.
func (s Sets) IsEmpty() bool { return s.CPUs.IsEmpty() && s.Mems.IsEmpty() }

// Decision is the answer to a hook.
type Decision struct {
	Sets
	// Annotations are for the runtime's record of a new container.
	Annotations map[string]string
	// Undo is set when the cgroups must match a new Layout before the hook returns. If they
	// cannot, it takes the change back and returns the sets that the container held before.
	Undo func() Sets
}

// Create places a container that is about to be created, and at a pod's first container
// reserves for the others too. The error is a *placement.Refusal. A container that has
// run before is never refused: it starts on what it holds and reports the shortfall.
// Nor is one whose pod the API has not shown, since its demand is then only a guess.
// The exception to both is one that fails closed and would start in the pool.
func (m *Manager) Create(sandbox workload.Sandbox, created workload.Container) (Decision, error) {
	m.mu.Lock()
	defer m.unlockChanged()
	p := m.touch(sandbox)
	p.addSandbox(sandbox.ID)
	earlier := p.containers[created.Name]
	c := &container{Container: created, inspected: m.spec(p.UID), displaced: earlier != nil && earlier.displaced}
	c.foreign, c.kubeletsPool = m.setByPlugin(created.Resources), m.rules.KubeletPinsCPUs
	if !m.deciding(p) {
		p.containers[c.Name] = c
		return Decision{}, nil
	}
	if p.resize != nil && p.resize.container == c.Name {
		m.rollBack(p)
	}
	p.containers[c.Name] = c
	wanted := m.wanted(p)
	before := m.holding(p, wanted)
	refusal := m.placeInTurn(p, c, wanted)
	switch {
	case refusal == nil:
		c.displaced = false
		delete(p.problems, c.Name)
		m.notifyChanges(p, before.Placement)
	case m.rules.Mode == config.Observe || (c.Attempt > 0 || p.spec == nil) && (!c.FailClosed || covers(before.Grant(c.Name), wanted)):
		m.recordProblem(p, Shortfall, wanted.Containers[indexOf(wanted, c.Name)], refusal)
	default:
		refusal = m.forGood(refusal, wanted)
		m.recordProblem(p, Refused, wanted.Containers[indexOf(wanted, c.Name)], refusal)
		p.forget(c, earlier)
		return Decision{}, refusal
	}
	if unknown := c.Devices.Unknown; len(unknown) > 0 && c.Attempt == 0 && holds(m.held(p).Grant(c.Name)) {
		m.notify(Notice{Kind: Unlocated, Pod: p.Pod, Container: c.Name,
			Message: "was placed without regard to " + strings.Join(unknown, ", ") + ", whose NUMA node is unknown"})
	}
	if m.rules.Mode != config.Enforce {
		return Decision{}, nil
	}
	decision := Decision{Sets: m.store(p, c, created.Resources)}
	decision.Annotations = m.annotations(p, c)
	if !m.held(p).CPUs().Union(before.CPUs()).IsEmpty() {
		decision.Undo = func() Sets { return m.undoCreate(p, c, earlier, before, created.Resources) }
	}
	return decision, nil
}

// covers reports whether g keeps its container out of the pool, or pins all that it asks for.
func covers(g placement.Grant, wanted placement.Pod) bool {
	return !g.CPUs.IsEmpty() || holds(g) && wanted.Containers[indexOf(wanted, g.Container)].CPUs == 0
}

// placeCreated places c together with those of its pod that wait and hold nothing, as at
// the pod's first start or after a reboot. Failing that, one that has run is placed alone.
func (m *Manager) placeCreated(p *pod, c *container, wanted placement.Pod) *placement.Refusal {
	held := m.held(p)
	refusal := m.placeMakingRoom(p, m.only(p, wanted, func(entry placement.Container) bool {
		other := p.containers[entry.Name]
		return other == c || other == nil || !other.live() && !other.Succeeded && !holds(held.Grant(entry.Name))
	}))
	if refusal != nil && c.Attempt > 0 {
		return m.place(p, m.only(p, wanted, named(c.Name)))
	}
	return refusal
}

// placeMakingRoom is place, with a second try if pods turn out to have ended.
func (m *Manager) placeMakingRoom(p *pod, demand placement.Pod) *placement.Refusal {
	refusal := m.place(p, demand)
	if refusal == nil {
		return nil
	}
	count := len(m.pods)
	if m.dropEnded(); len(m.pods) == count || m.pods[p.UID] != p {
		return refusal
	}
	return m.place(p, demand)
}

// store returns the sets for a new container and notes them as the runtime's record.
func (m *Manager) store(p *pod, c *container, asked workload.Resources) Sets {
	g := m.held(p).Grant(c.Name)
	sets := Sets{g.CPUs, g.Mems}
	c.foreign = !holds(g) && m.setByPlugin(asked)
	c.Resources = asked.Merge(workload.Resources{CPUs: sets.CPUs, Mems: sets.Mems})
	return sets
}

func (m *Manager) undoCreate(p *pod, c, earlier *container, before holding, asked workload.Resources) Sets {
	m.mu.Lock()
	defer m.unlockChanged()
	if m.pods[p.UID] != p || !m.enforcing() {
		c.kept = Sets{}
		return Sets{}
	}
	m.restore(p, before)
	if c.Attempt == 0 || c.FailClosed {
		p.forget(c, earlier)
	}
	return m.store(p, c, asked)
}

// forget takes back a container that will not be created.
func (p *pod) forget(c, earlier *container) {
	if earlier == nil {
		delete(p.containers, c.Name)
	} else {
		p.containers[c.Name] = earlier
	}
}
