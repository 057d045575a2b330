package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"

	"stowage.dev/stowage/cpuset"
)

// pass is one walk over the targets. A cpuset that is disjoint from its parent's
// silently gets the parent's whole set, so parents widen before their children
// move, and narrow after.
type pass struct {
	tree   *Tree
	layout Layout
	// bySystemd reports whether systemd may write a value to a cgroup. It is nil without systemd.
	bySystemd func(dir string, cpus cpuset.Set) bool
	writes    int
	// settled holds each cgroup that has a cpuset of its own when the pass ends.
	settled []setting
	errs    []error
	starved starvedPods
}

type setting struct {
	dir     string
	cpus    cpuset.Set
	written bool
	// found is what the file held when the pass began.
	found cpuset.Set
}

func (p *pass) converge(t *target) {
	have, err := p.tree.Group(t.dir).Set(CPUs)
	if !p.survives(t, err) {
		return
	}
	t.have = have
	before := p.writes
	if len(t.children) > 0 && !p.inherits(have) && !t.want.IsSubsetOf(have) {
		p.write(t, have.Union(t.want))
	}
	written := p.writes > before
	for _, child := range t.children {
		p.converge(child)
	}
	switch wantsAll := p.layout.Online.IsSubsetOf(t.want); {
	case wantsAll && p.inherits(t.have) && !written:
	case wantsAll:
		p.write(t, p.layout.Possible)
		written = true
	case !t.have.Equal(t.want):
		p.write(t, t.want)
		written = true
	}
	if !t.gone && !t.fileOnly && !t.have.IsEmpty() {
		p.settled = append(p.settled, setting{t.dir, t.have, written, have})
	}
}

func (p *pass) inherits(cpus cpuset.Set) bool {
	return cpus.IsEmpty() || p.layout.Online.IsSubsetOf(cpus)
}

func (p *pass) write(t *target, cpus cpuset.Set) {
	if p.survives(t, p.tree.Group(t.dir).write(CPUs, cpus.String())) {
		t.have = cpus
		p.writes++
	}
}

// readBack checks what the kernel made of the writes. Fewer CPUs than wanted are
// tolerated, since an ancestor or a partition may withhold some, unless a grant needs them.
func (p *pass) readBack(t *target) {
	if t.gone {
		return
	}
	if !t.hollow && !p.layout.Online.IsSubsetOf(t.want) || !t.needs.IsEmpty() {
		effective, err := p.tree.Group(t.dir).Set(EffectiveCPUs)
		if !p.survives(t, err) {
			return
		}
		// A CPU that has just come online is not in the layout yet.
		switch wider := !effective.Intersection(p.layout.Online).IsSubsetOf(t.want); {
		case !wider && (t.needs.IsSubsetOf(effective) || t.needs.IsSubsetOf(effective.Union(p.partitioned(t)))):
		case p.overwritten(t):
			return
		case wider:
			p.errs = append(p.errs, mismatch(t, effective))
		default:
			p.starved = append(p.starved, starvedPod{t.uid, mismatch(t, effective)})
			return
		}
	}
	for _, child := range t.children {
		p.readBack(child)
	}
}

// partitioned returns the CPUs that partitions below t may have taken out of its effective set.
func (p *pass) partitioned(t *target) cpuset.Set {
	cpus, _ := p.tree.Group(t.dir).Set(exclusiveCPUs) // an older kernel has none
	return cpus.Intersection(p.layout.Online)
}

// overwritten reports whether systemd has written an old value to t during the pass. The call that is due puts that right.
func (p *pass) overwritten(t *target) bool {
	now, err := p.tree.Group(t.dir).Set(CPUs)
	return err == nil && p.bySystemd != nil && !t.fileOnly && !now.Equal(t.have) && p.bySystemd(t.dir, now)
}

func (p *pass) outcome() error {
	if len(p.errs) == 0 && len(p.starved) > 0 {
		return p.starved
	}
	return errors.Join(p.errs...)
}

func mismatch(t *target, effective cpuset.Set) error {
	return fmt.Errorf("%s runs on CPUs %s, not %s; look for another writer of cpusets above it", filepath.Base(t.dir), effective, t.want)
}

// survives reports whether err is nil. A cgroup that vanished is no fault.
func (p *pass) survives(t *target, err error) bool {
	if err == nil {
		return true
	}
	t.gone = true
	if !Vanished(err) {
		p.errs = append(p.errs, err)
	}
	return false
}
