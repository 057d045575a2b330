package grants

import (
	"cmp"
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
)

// Reconcile does what no hook asked for. It frees what ended pods and finished init containers
// hold, takes back resizes that the runtime never confirmed, and places the running
// containers that hold something other than they ask for.
func (m *Manager) Reconcile() {
	m.mu.Lock()
	defer m.unlockChanged()
	m.dropEnded()
	if m.state == nil || !m.listed {
		return
	}
	all := m.byAge()
	for _, p := range all {
		if p.resize != nil && m.now().Sub(p.resize.began) > resizeGrace {
			m.rollBack(p)
		}
		p.expireProblems(m.now())
	}
	// Those that lost CPUs choose before those that never had any.
	for _, displaced := range []bool{true, false} {
		for _, p := range all {
			if p.resize == nil && len(p.containers) > 0 && (!displaced || p.displaced()) {
				m.reconcilePod(p)
			}
		}
	}
	if m.rules.Mode == config.Enforce {
		for _, p := range all {
			if p.resize == nil {
				m.takeOver(p)
			}
		}
	}
}

func (p *pod) displaced() bool {
	for _, c := range p.containers {
		if c.displaced {
			return true
		}
	}
	return false
}

func (m *Manager) reconcilePod(p *pod) {
	wanted, before := m.wanted(p), m.held(p)
	unmet := func(entry placement.Container) bool {
		c := p.containers[entry.Name]
		// One that is between two runs is sized when it is created again.
		return (c == nil || c.live() || entry.Finished) && !p.fits(entry, m.held(p).Grant(entry.Name))
	}
	unpinnable := func(entry placement.Container) bool {
		return entry.Frozen && entry.CPUs > 0 && before.Grant(entry.Name).CPUs.IsEmpty() && !p.containers[entry.Name].displaced
	}
	asks := func(entry placement.Container) bool { return unmet(entry) && !unpinnable(entry) }
	var refusal *placement.Refusal
	if slices.ContainsFunc(wanted.Containers, asks) {
		refusal = m.placeNearMemory(p, m.only(p, wanted, asks))
	}
	for _, entry := range wanted.Containers {
		c := p.containers[entry.Name]
		// The pod gets new grants whole or not at all, but each holder may change alone.
		if refusal != nil && asks(entry) && (holds(before.Grant(entry.Name)) || c != nil && c.displaced) {
			// A refusal is reported below.
			if alone := m.place(p, m.only(p, wanted, named(entry.Name))); alone != nil && alone.Reason == placement.ReasonTopology {
				m.trimGrant(p, wanted, entry)
			}
		}
		if g := m.held(p).Grant(entry.Name); c.live() && !g.CPUs.IsEmpty() && lacksMemory(entry, g) {
			m.pinInPlace(p, wanted, entry.Name)
		}
	}
	m.notifyChanges(p, before)
	if refusal := p.layoutRefusal(); refusal != nil {
		m.reportLayout(p, refusal)
		return
	}
	for _, entry := range wanted.Containers {
		switch c := p.containers[entry.Name]; {
		case !c.live():
		case unpinnable(entry):
			m.recordProblem(p, Shortfall, entry, fixedWithoutGrant)
		case unmet(entry):
			m.recordProblem(p, Shortfall, entry, cmp.Or(refusal, memoryElsewhere))
		default:
			c.displaced = false
			if problem := p.problems[c.Name]; problem != nil && problem.Kind == Shortfall {
				delete(p.problems, c.Name)
			}
		}
	}
}

var (
	fixedWithoutGrant = &placement.Refusal{Reason: placement.ReasonFrozen, Message: "it started without a grant and forbids changes to its CPUs; restart it"}
	memoryElsewhere   = &placement.Refusal{Reason: placement.ReasonMemory, Message: "its memory does not fit beside the CPUs that it runs on; restart it"}
)

// pinInPlace pins the memory of a container that runs on a grant, if that moves no CPU.
func (m *Manager) pinInPlace(p *pod, wanted placement.Pod, name string) {
	before, demand := m.holding(p, wanted), m.only(p, wanted, named(name))
	entry := &demand.Containers[indexOf(demand, name)]
	entry.Movable, entry.Frozen = true, false
	if m.place(p, demand) == nil && !m.held(p).Grant(name).CPUs.Equal(before.Grant(name).CPUs) {
		m.restore(p, before)
	}
}

// trimGrant frees the CPUs that a container no longer asks for, after a shrink that the topology
// policy would have refused but no hook saw. It keeps the grant's first cores.
func (m *Manager) trimGrant(p *pod, wanted placement.Pod, entry placement.Container) {
	now := m.holding(p, wanted)
	i := slices.IndexFunc(now.Grants, func(g placement.Grant) bool { return g.Container == entry.Name })
	if i < 0 || entry.Frozen || now.Grants[i].CPUs.Len() <= entry.CPUs {
		return
	}
	var byCore []int
	for _, core := range m.rules.Machine.Cores {
		byCore = slices.AppendSeq(byCore, core.CPUs.Intersection(now.Grants[i].CPUs).All())
	}
	now.Grants = slices.Clone(now.Grants)
	now.Grants[i].CPUs, now.Grants[i].Why = cpuset.Of(byCore[:entry.CPUs]...), ""
	now.demand.Containers[indexOf(now.demand, entry.Name)].CPUs = entry.CPUs
	m.restore(p, now)
}
