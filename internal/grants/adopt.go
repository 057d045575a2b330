package grants

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
)

// rank orders claims to the same CPUs, strongest first.
type rank uint8

const (
	fixedHolder rank = iota
	// exactHolder runs on a recorded set of the size that it asks for.
	exactHolder
	// liveHolder runs on a grant that is not in the runtime's record yet.
	liveHolder
	// oddHolder runs on a recorded set of another size.
	oddHolder
	// idleHolder is between two runs or not yet created.
	idleHolder
	ranks
)

type claim struct {
	placement.Grant
	rank rank
}

// claimant is a pod with its claims and the demand that they are charged for.
type claimant struct {
	*pod
	demand placement.Pod
	claims []claim
}

// readopt is rebuild under the current rules, which are known to be valid.
func (m *Manager) readopt() { _ = m.rebuild(m.rules) }

// rebuild starts from an empty machine and gives each pod the valid part of what it held.
func (m *Manager) rebuild(rules Rules) error {
	var state *placement.State
	if rules.Mode != config.Off {
		var err error
		if state, err = placement.New(rules.Machine, rules.Policy); err != nil {
			return err
		}
	}
	if rules.WindDown && m.enforcing() {
		m.keepHeld()
	}
	if m.enforcing() && rules.Mode == config.Enforce && !rules.Release && !rules.Policy.Static {
		m.announceLosses()
	}
	if m.rules.Mode != rules.Mode {
		for _, p := range m.pods {
			m.endResize(p)
			p.forgetProblems()
		}
		m.state = nil // what was only observed is held by nobody
	}
	m.rules, m.withheld = rules, cpuset.Set{}
	if state == nil {
		m.state = nil
		return nil
	}
	claimants := m.claimants()
	m.state = m.withholding(state, claimants)
	for r := range ranks {
		for _, p := range claimants {
			m.admit(p, r)
		}
	}
	for _, p := range claimants {
		m.markDisplaced(p)
		if p.resize != nil {
			m.holdLeaving(p.pod, p.resize.leaving)
		}
	}
	return nil
}

// announceLosses tells each running holder of CPUs that the new settings grant none.
func (m *Manager) announceLosses() {
	for _, p := range m.byAge() {
		for _, g := range m.held(p).Grants {
			if p.containers[g.Container].live() && !g.CPUs.IsEmpty() {
				m.notify(Notice{Kind: Lost, Pod: p.Pod, Container: g.Container, Message: fmt.Sprintf(
					"no longer has exclusive CPUs %s, since Stowage's static policy is no longer in force", g.CPUs)})
			}
		}
	}
}

// admit adds p's claims of one rank. Adoption serves a pod's containers in their order, so
// a claim that would cost a sibling a CPU which it has already been given is left out.
func (m *Manager) admit(p claimant, r rank) {
	for _, c := range p.claims {
		if c.rank != r {
			continue
		}
		had := m.held(p.pod)
		more := slices.DeleteFunc(slices.Clone(had.Grants), func(g placement.Grant) bool { return g.Container == c.Container || !holds(g) })
		m.restore(p.pod, holding{p.demand, placement.Placement{Grants: append(more, c.Grant)}})
		now := m.held(p.pod)
		if slices.ContainsFunc(more, func(g placement.Grant) bool { return !g.CPUs.Equal(now.Grant(g.Container).CPUs) }) {
			m.restore(p.pod, holding{p.demand, placement.Placement{Grants: more}})
		}
	}
}

func (p claimant) upTo(weakest rank) (held placement.Placement) {
	for _, c := range p.claims {
		if c.rank <= weakest {
			held.Grants = append(held.Grants, c.Grant)
		}
	}
	return held
}

// byAge returns the Guaranteed pods, oldest first.
func (m *Manager) byAge() []*pod {
	all := slices.DeleteFunc(slices.Collect(maps.Values(m.pods)), func(p *pod) bool { return !p.MayPin() })
	slices.SortFunc(all, func(x, y *pod) int { return cmp.Or(x.seen.Compare(y.seen), cmp.Compare(x.UID, y.UID)) })
	return all
}

func (m *Manager) claimants() []claimant {
	var all []claimant
	for _, p := range m.byAge() {
		next := claimant{pod: p, demand: m.wanted(p)}
		held := m.held(p)
		for i, entry := range next.demand.Containers {
			if c := m.claimOf(p, entry, held.Grant(entry.Name)); holds(c.Grant) {
				next.claims = append(next.claims, c)
			}
			if charged := p.charged[entry.Name]; charged != nil && entry.Memory != nil {
				next.demand.Containers[i].Memory = charged
			}
		}
		clear(p.charged)
		all = append(all, next)
	}
	return all
}

// claimOf returns what the manager has granted to a container, or else what the runtime records.
func (m *Manager) claimOf(p *pod, entry placement.Container, held placement.Grant) claim {
	c := p.containers[entry.Name]
	if c.live() && !holds(held) {
		held.CPUs, held.Mems = c.kept.CPUs, c.kept.Mems
	}
	result := claim{held, idleHolder}
	if c != nil {
		current := c.Resources
		// The cgroup of a container that never had a grant may hold an earlier pool of that size.
		if entry.CPUs > 0 && c.LeafCPUs.Len() == entry.CPUs && (c.Devices.HookedGPU || m.isGrant(current.CPUs)) {
			current.CPUs = c.LeafCPUs
		}
		record := c.inherited.Merge(current)
		recorded := m.isGrant(record.CPUs)
		if recorded && (held.CPUs.IsEmpty() || entry.Frozen) && !record.CPUs.Equal(held.CPUs) {
			result.CPUs, result.Why = record.CPUs, ""
		}
		// Every node, without a grant of CPUs, is what undoing leaves behind.
		if held.Mems.IsEmpty() && (recorded || !m.memoryNodes().IsSubsetOf(record.Mems)) {
			result.Mems = record.Mems
		}
		switch matches := recorded && current.CPUs.Equal(result.CPUs); {
		case !c.live():
		case matches && entry.Frozen:
			result.rank = fixedHolder
		case matches && result.CPUs.Len() == entry.CPUs:
			result.rank = exactHolder
		case holds(held):
			result.rank = liveHolder
		default:
			result.rank = oddHolder
		}
	}
	if entry.CPUs == 0 {
		result.CPUs = cpuset.Set{}
	}
	if len(entry.Memory) == 0 {
		result.Mems = cpuset.Set{}
	}
	return result
}

// isGrant tells a grant from the sets that mean "inherit". On cgroup v1 that is the
// fence, of the rules or of the state that they are about to replace.
func (m *Manager) isGrant(cpus cpuset.Set) bool {
	all := m.rules.Machine.Online
	if m.cgroupV1 && m.rules.Policy.Options.StrictReservation {
		all = all.Difference(m.rules.Policy.Reserved)
	}
	if m.cgroupV1 && m.state != nil && m.state.Allowed().IsSubsetOf(cpus) {
		return false
	}
	return !cpus.IsEmpty() && !all.IsSubsetOf(cpus)
}

// withholding returns a state whose reservation spares the CPUs that running containers
// have fixed. They become reserved when those containers end.
func (m *Manager) withholding(state *placement.State, claimants []claimant) *placement.State {
	policy := m.rules.Policy
	for _, p := range claimants {
		policy.Reserved = policy.Reserved.Difference(p.upTo(fixedHolder).CPUs())
	}
	if policy.Reserved.Equal(m.rules.Policy.Reserved) {
		return state
	}
	narrower, err := placement.New(m.rules.Machine, policy)
	if err != nil {
		return state
	}
	m.withheld = m.rules.Policy.Reserved.Difference(policy.Reserved)
	return narrower
}

func (m *Manager) markDisplaced(p claimant) {
	held := m.held(p.pod)
	for _, claim := range p.claims {
		c, kept := p.containers[claim.Container], held.Grant(claim.Container)
		if c == nil || c.displaced || kept.CPUs.Equal(claim.CPUs) && kept.Mems.Equal(claim.Mems) {
			continue
		}
		c.displaced = true
		if c.live() {
			m.notify(Notice{Kind: Displaced, Pod: p.Pod, Container: c.Name, Message: fmt.Sprintf(
				"cannot keep all of %s: a part is now reserved, offline, held by another container or needed for the shared pool",
				describe(claim.Grant))})
		}
	}
}
