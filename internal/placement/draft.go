package placement

import (
	"slices"

	"stowage.dev/stowage/cpuset"
)

// holder is a container with what it holds.
type holder struct {
	Container
	cpus, mems cpuset.Set
	// memory is the demand by kind, nil when nothing is to be pinned; charge is where it lies.
	memory []int64
	charge amounts
	why    string
	// placed is set once the container has a grant, even an empty one.
	placed bool
	// repin is set while mems and charge do not yet answer to memory.
	repin bool
	// newDevices is set when DeviceNodes were not known at the last decision.
	newDevices bool
}

func (h *holder) pending() bool { return h.repin || h.cpus.Len() != h.CPUs }
func (h *holder) holds() bool   { return !h.cpus.IsEmpty() || !h.mems.IsEmpty() }

// record is what a pod holds. It never changes once made.
type record struct {
	holders []holder
	cpus    cpuset.Set
	charge  amounts
}

func (r *record) holder(name string) *holder {
	if r == nil {
		return nil
	}
	for i := range r.holders {
		if r.holders[i].Name == name {
			return &r.holders[i]
		}
	}
	return nil
}

// draft is one pod's placement in the making. It reads the State and never writes to it.
type draft struct {
	*rules
	finder
	holders []holder
	// taken and pinned are what other pods hold.
	taken  cpuset.Set
	pinned ledger
	// thrifty keeps the pod's memory together as the kubelet does: with no regard
	// to where the CPUs are, and on the nodes of its init containers.
	thrifty bool
}

// newDraft starts with containers that hold nothing and want what the policy can give.
func (s *State) newDraft(pod Pod) *draft {
	d := &draft{rules: s.rules, finder: newFinder(s.layout), holders: make([]holder, len(pod.Containers)), taken: s.held, pinned: s.pinned}
	if old := s.pods[pod.UID]; old != nil {
		d.taken = s.held.Difference(old.cpus)
		if old.charge != nil {
			d.pinned = s.pinned.clone()
			d.pinned.add(old, -1)
		}
	}
	for i, c := range pod.Containers {
		if c.Finished || !s.Static || c.CPUs < 0 || c.Burstable && !s.AllowBurstable {
			c.CPUs = 0
		}
		if c.Finished || !s.Memory.Static {
			c.Memory = nil
		}
		d.holders[i].Container = c
		d.holders[i].memory = s.byKind(c.Memory)
	}
	return d
}

func (d *draft) clone() *draft {
	other := *d
	other.holders = slices.Clone(d.holders)
	return &other
}

func (d *draft) record() *record {
	rec := &record{holders: d.holders, charge: d.peakCharge(-1)}
	for i := range d.holders {
		rec.cpus = rec.cpus.Union(d.holders[i].cpus)
	}
	return rec
}

// together reports whether two different containers run at the same time.
func (d *draft) together(i, j int) bool { return i != j && d.holders[min(i, j)].Role != Init }

// neighbours returns the CPUs of the pod's other containers: of those that run
// beside container i, and of those whose CPUs it may use as well.
func (d *draft) neighbours(i int) (busy, reusable cpuset.Set) {
	for j := range d.holders {
		if d.together(i, j) {
			busy = busy.Union(d.holders[j].cpus)
		} else if i != j {
			reusable = reusable.Union(d.holders[j].cpus)
		}
	}
	return busy, reusable.Difference(busy)
}

// peak returns the most that the pod uses at one time of what use gives for each
// container, or nil when that is nil for all.
func (d *draft) peak(use func(i int) amounts) amounts {
	var running, most amounts
	for i := range d.holders {
		own := use(i)
		if own == nil {
			continue
		}
		if running == nil {
			both := make(amounts, 2*len(own))
			running, most = both[:len(own)], both[len(own):]
		}
		running.add(own, +1)
		most.raise(running)
		if d.holders[i].Role == Init {
			running.add(own, -1)
		}
	}
	return most
}

// peakCharge is the memory of the containers that run beside container i, or of all for -1.
func (d *draft) peakCharge(i int) amounts {
	return d.peak(func(j int) amounts {
		if i >= 0 && !d.together(i, j) {
			return nil
		}
		return d.holders[j].charge
	})
}

// roomFor returns the memory that container i may use, or for -1 the whole pod.
func (d *draft) roomFor(i int) room {
	r := room{free: slices.Clone(d.allocatable)}
	r.free.add(d.pinned.used, -1)
	if i >= 0 {
		r.free.add(d.peakCharge(i), -1)
	}
	for at, bytes := range r.free {
		r.free[at] = max(0, bytes)
	}
	lone := make([]int, 0, 64)
	note := func(mems cpuset.Set) {
		if size := mems.Len(); size == 1 {
			lone = append(lone, mems.Min())
		} else if size > 1 {
			r.wide = append(r.wide, mems)
		}
	}
	for _, g := range d.pinned.groups {
		note(g.nodes)
	}
	for j := range d.holders {
		if i >= 0 && (d.together(i, j) || d.thrifty && i != j) {
			note(d.holders[j].mems)
		}
	}
	r.lone = cpuset.Of(lone...)
	r.unused = d.memNodes.Difference(r.lone)
	for _, nodes := range r.wide {
		r.unused = r.unused.Difference(nodes)
	}
	return r
}
