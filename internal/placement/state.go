package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/numa"
)

// State is who holds what on one machine under one policy. Place, Adopt and
// Remove need exclusive access; the other methods only read.
type State struct {
	*rules
	pods map[string]*record
	// held is every exclusive CPU.
	held   cpuset.Set
	pinned ledger
}

// rules is a policy worked out for a machine. It never changes.
type rules struct {
	*layout
	Policy
	// grantable CPUs may be exclusive; poolable ones are shared while nobody holds them.
	grantable, poolable cpuset.Set
	// tiers partition the CPUs, most wanted first. It is nil when all are alike.
	tiers []cpuset.Set
	// favoured CPUs draw a container to their nodes: the isolated ones, else the fast ones, and never the siblings of reserved ones.
	favoured cpuset.Set
	// anySibling is the same rules with those siblings ranked as any CPU, or nil where there are none.
	anySibling *rules
	// nodeCPUs counts CPUs by node; nodeSizes has the counts above 0, largest first.
	nodeCPUs, nodeSizes []int64
	banks
}

// New returns the empty machine. It ignores reserved CPUs that are offline.
func New(m *numa.Machine, p Policy) (*State, error) {
	if err := checkMachine(m); err != nil {
		return nil, err
	}
	r := &rules{layout: newLayout(m), Policy: p}
	if err := p.check(r.layout); err != nil {
		return nil, err
	}
	r.Reserved = p.Reserved.Intersection(m.Online)
	r.MinSharedCPUs = max(1, p.MinSharedCPUs)
	r.Topology.PodScope = p.Topology.PodScope && p.Topology.aligns()
	r.Topology.PreferClosest = p.Topology.PreferClosest && p.Topology.aligns()
	if p.Static {
		r.grantable = m.Online.Difference(r.Reserved)
	}
	var isolated cpuset.Set
	if p.UseIsolated {
		isolated = m.Isolated.Intersection(m.Online)
	}
	if r.poolable = r.allowed().Difference(isolated); r.poolable.IsEmpty() {
		return nil, fmt.Errorf("no CPU is left for the shared pool: of the online CPUs %s, %q are reserved and %q are kept isolated; reserve fewer",
			m.Online, r.Reserved, isolated)
	}
	r.rank(isolated)
	r.nodeCPUs = r.perNode(m.Online.Difference(r.nodeless))
	r.nodeSizes = slices.DeleteFunc(slices.Clone(r.nodeCPUs), func(size int64) bool { return size == 0 })
	slices.SortFunc(r.nodeSizes, func(a, b int64) int { return cmp.Compare(b, a) })
	var err error
	if r.banks, err = newBanks(r.layout, p.Memory); err != nil {
		return nil, err
	}
	r.rankSiblingsLast()
	return (&State{rules: r}).Empty(), nil
}

func (r *rules) rank(isolated cpuset.Set) {
	if r.Options.FullCores {
		isolated = r.wholeCores(isolated)
	}
	for _, part := range []cpuset.Set{isolated, r.online.Difference(isolated)} {
		r.tiers = append(r.tiers, part.Intersection(r.fast), part.Difference(r.fast))
	}
	if r.tiers = slices.DeleteFunc(r.tiers, cpuset.Set.IsEmpty); len(r.tiers) == 1 {
		r.tiers = nil
	} else if r.favoured = isolated; isolated.IsEmpty() {
		r.favoured = r.fast
	}
}

// rankSiblingsLast spares the other threads of reserved CPUs' cores, which the host's work slows.
func (r *rules) rankSiblingsLast() {
	siblings := r.siblings(r.Reserved).Difference(r.Reserved)
	if siblings.IsEmpty() || r.Options.FullCores {
		return
	}
	r.anySibling = new(*r)
	tiers, favoured := r.tiers, r.favoured
	if r.tiers = nil; tiers == nil {
		tiers, favoured = []cpuset.Set{r.online}, r.online
	}
	for _, tier := range tiers {
		r.tiers = append(r.tiers, tier.Difference(siblings))
	}
	r.tiers, r.favoured = append(r.tiers, siblings), favoured.Difference(siblings)
}

func (r *rules) allowed() cpuset.Set {
	if r.Options.StrictReservation {
		return r.online.Difference(r.Reserved)
	}
	return r.online
}

// Reserved returns the online CPUs that are never granted.
func (s *State) Reserved() cpuset.Set { return s.rules.Reserved }

// Allowed returns the CPUs that pods may run on.
func (s *State) Allowed() cpuset.Set { return s.allowed() }

// Shared returns the pool, which is never empty.
func (s *State) Shared() cpuset.Set { return s.poolable.Difference(s.held) }

// Exclusive returns every CPU that is granted.
func (s *State) Exclusive() cpuset.Set { return s.held }

// Pods returns the UIDs of the pods that were placed or adopted, in order.
func (s *State) Pods() []string { return slices.Sorted(maps.Keys(s.pods)) }

// Placement returns what a pod holds.
func (s *State) Placement(uid string) (Placement, bool) {
	rec, ok := s.pods[uid]
	if !ok {
		return Placement{}, false
	}
	return s.placementOf(rec), true
}

// Remove releases all that a pod holds.
func (s *State) Remove(uid string) {
	if rec, ok := s.pods[uid]; ok {
		s.held = s.held.Difference(rec.cpus)
		s.pinned.add(rec, -1)
		delete(s.pods, uid)
	}
}

// Clone returns a State that changes independently.
func (s *State) Clone() *State {
	return &State{rules: s.rules, pods: maps.Clone(s.pods), held: s.held, pinned: s.pinned.clone()}
}

func (s *State) commit(uid string, d *draft) Placement {
	rec := d.record()
	s.Remove(uid)
	s.pods[uid] = rec
	s.held = s.held.Union(rec.cpus)
	s.pinned.add(rec, +1)
	return s.placementOf(rec)
}

func (s *State) placementOf(rec *record) Placement {
	grants := make([]Grant, len(rec.holders))
	for i := range rec.holders {
		h := &rec.holders[i]
		grants[i] = Grant{Container: h.Name, CPUs: h.cpus, Mems: s.ids(h.mems), Why: h.why}
	}
	return Placement{Grants: grants}
}
