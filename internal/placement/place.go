package placement

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/cpuset"
)

// Place makes the pod hold what it says, all or nothing. A container that holds
// the right size keeps it, whatever the policy says of it now; another size is a
// resize in place; a new container is placed; a finished or unlisted one is released.
//
// A Movable container moves when the demand cannot be met otherwise, or to come
// nearer to DeviceNodes that are new. Under a policy that refuses, new DeviceNodes
// that it cannot reach are a refusal, as they would have been at first.
//
// The error is a *Refusal, and a refusal changes nothing.
func (s *State) Place(pod Pod) (Placement, error) {
	d := s.newDraft(pod)
	refusal := d.inherit(s.pods[pod.UID])
	if refusal == nil {
		d, refusal = d.decide()
	}
	if refusal != nil {
		return Placement{}, refusal
	}
	return s.commit(pod.UID, d), nil
}

// inherit gives each container what it held and marks what has to change.
func (d *draft) inherit(old *record) *Refusal {
	for i := range d.holders {
		h := &d.holders[i]
		if slices.ContainsFunc(d.holders[:i], func(other holder) bool { return other.Name == h.Name }) {
			return &Refusal{Reason: ReasonInvalid, Container: h.Name, Message: fmt.Sprintf("two containers are named %q; rename one", h.Name)}
		}
		was := old.holder(h.Name)
		if h.Finished {
			continue
		}
		if was == nil || !was.placed {
			was = &holder{}
			h.repin = h.memory != nil
		} else if refusal := h.inherit(was); refusal != nil {
			return refusal
		}
		if missing := d.lacking(h.Memory); missing.Bytes > 0 && !slices.Contains(was.Memory, missing) {
			return &Refusal{Reason: ReasonMemory, Container: h.Name, Message: "needs " + missing.describe() + "; the machine has no pages of that size"}
		}
	}
	return nil
}

func (h *holder) inherit(was *holder) *Refusal {
	h.placed, h.cpus, h.why = true, was.cpus, was.why
	h.newDevices = !h.DeviceNodes.Equal(was.DeviceNodes)
	newMemory := !slices.Equal(h.memory, was.memory)
	if h.RestartsForCPU && h.CPUs != was.CPUs || h.RestartsForMemory && newMemory {
		h.Movable, h.Frozen = true, false
	}
	if h.Frozen && !h.cpus.IsEmpty() {
		if h.Movable = false; h.CPUs != h.cpus.Len() {
			return &Refusal{Reason: ReasonFrozen, Container: h.Name, Message: fmt.Sprintf("holds %s and asks for %d, but its CPUs are fixed while it runs",
				count(h.cpus.Len(), "CPU"), h.CPUs)}
		}
	}
	switch {
	case h.memory == nil:
		if !was.mems.IsEmpty() {
			h.why = ""
		}
	case was.mems.IsEmpty():
		// Pinning migrates pages, so a container that runs unpinned stays so.
		h.repin = h.cpus.IsEmpty() && h.CPUs > 0
	default:
		h.mems, h.charge, h.repin = was.mems, was.charge, newMemory
	}
	if h.CPUs == 0 && !h.cpus.IsEmpty() {
		h.cpus, h.why = cpuset.Set{}, ""
	}
	return nil
}

// decide tries the ways to meet the demand, the least disturbing first.
func (d *draft) decide() (*draft, *Refusal) {
	if !slices.ContainsFunc(d.holders, func(h holder) bool { return h.Movable && h.placed }) {
		return d, d.settle()
	}
	if moved, refusal := d.followDevices(); moved != nil || refusal != nil {
		return moved, refusal
	}
	if pinned := d.pinLate(); pinned != nil {
		return pinned, nil
	}
	inPlace := d.clone()
	refusal := inPlace.settle()
	if refusal == nil {
		return inPlace, nil
	}
	if moved, last := d.move((*holder).pending); moved != nil || last != nil {
		return moved, last
	}
	return nil, refusal
}

// move places afresh the Movable containers for which first is true, and failing
// that all Movable ones. It returns nothing when there is none.
func (d *draft) move(first func(*holder) bool) (*draft, *Refusal) {
	var refusal *Refusal
	tried := 0
	for _, all := range []bool{false, true} {
		next, released := d.clone(), 0
		for i := range next.holders {
			if h := &next.holders[i]; h.Movable && h.holds() && (all || first(h)) {
				*h = holder{Container: h.Container, memory: h.memory, repin: h.memory != nil}
				released++
			}
		}
		if released == tried {
			continue
		}
		tried = released
		if refusal = next.settle(); refusal == nil {
			return next, nil
		}
	}
	return nil, refusal
}

// pinLate pins the memory of Movable containers that run without. It returns nil
// when there are none or they do not fit.
func (d *draft) pinLate() *draft {
	next, found := d.clone(), false
	for i := range next.holders {
		if h := &next.holders[i]; h.Movable && h.memory != nil && h.mems.IsEmpty() && !h.repin {
			h.repin, found = true, true
		}
	}
	if !found || next.settle() != nil {
		return nil
	}
	return next
}
