package cgroup

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// This file keeps an old cpuset that systemd may still write from reaching any process.
//
// A cgroup runs on what its own set has in common with its parent's. With one call in flight
// for a slice and its scopes, one of the two levels is therefore enough. An old value on a scope
// is cut by the slice. While one may land on a slice, its children get the pool in their own files.

// Prepare is Apply for the creation of one of pod's containers. It waits for no call to systemd but one that
// ApplyFor could not make harmless, so that systemd works while the runtime does. ApplyFor must precede the start.
func (w *Writer) Prepare(ctx context.Context, pod workload.Pod, current func() (Layout, bool)) error {
	layout, err := w.pass(ctx, current)
	if layout == nil || !w.tree.systemdHasCpusets() {
		return err
	}
	return w.awaitThreats(ctx, pod, layout, err)
}

// ApplyFor is Apply for a hook of pod. When it returns no error that concerns the pod, no call
// to systemd can take the pod's CPUs from it or put another process on them.
//
// It waits only for calls about the pod itself and the slices that hold all pods, and for those
// only briefly. The class slices matter since the kubelet has systemd write them at each new pod.
func (w *Writer) ApplyFor(ctx context.Context, pod workload.Pod, current func() (Layout, bool)) error {
	layout, err := w.pass(ctx, current)
	if layout == nil || !w.tree.systemdHasCpusets() {
		return err
	}
	if !w.sync.lags(w.tree.classDirs()...) {
		brief, cancel := quarterOf(ctx)
		defer cancel()
		w.sync.waitFor(brief, w.slicesOf(pod))
	}
	if w.sync.markLagging() || w.partitions.awaitsSystemd() {
		if layout, err = w.pass(ctx, current); layout == nil {
			return err
		}
	}
	return w.awaitThreats(ctx, pod, layout, err)
}

// slicesOf returns those whose cpusets decide who runs on a pod's grants.
func (w *Writer) slicesOf(pod workload.Pod) []string {
	return append(w.tree.classDirs(), w.tree.PodDir(pod))
}

// Unsynced reports whether systemd has yet to be told of what a Prepare for pod has written.
func (w *Writer) Unsynced(pod workload.Pod) bool {
	w.sync.mu.Lock()
	defer w.sync.mu.Unlock()
	return w.sync.pending(w.slicesOf(pod))
}

// awaitThreats returns err, the outcome of a pass, once no call in flight can harm pod's grants.
func (w *Writer) awaitThreats(ctx context.Context, pod workload.Pod, layout *Layout, err error) error {
	var threat *call
	if Concerns(err, pod.UID) || w.sync.await(ctx, nil, func() bool {
		threat = w.sync.threat(w.tree.PodDir(pod), layout.Pods[pod.UID].Exclusive, layout.Pool)
		return threat == nil
	}) {
		return err
	}
	return starvedPods{{pod.UID, fmt.Errorf("systemd has yet to answer a call that sets %s to CPUs %s", filepath.Base(threat.dir), threat.cpus)}}
}

func quarterOf(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/4)
	}
	return context.WithCancel(ctx)
}

// Lags reports whether a new cgroup of pod would inherit from a slice on which an old value
// may land, or which holds grants. It then needs ApplyFor before its first instruction.
func (w *Writer) Lags(pod workload.Pod) bool {
	if pod.QoS != workload.Guaranteed {
		return w.sync.lags(w.tree.classDir(pod.QoS)) || pod.QoS == workload.Burstable && w.burstableHolds.Load()
	}
	_, inFlight := w.sync.inFlight(w.tree.PodDir(pod))
	return inFlight
}

// narrowChildren adds to root the children of each slice on which an old value may land, with
// the pool. It lets those inherit again for which that is over.
func (w *Writer) narrowChildren(root *target, layout Layout) (narrowed []*target) {
	p := pass{layout: layout}
	parents := map[string]bool{}
	for dir := range w.narrowed {
		parents[w.tree.sliceOf(dir)] = true
	}
	for _, slice := range root.children {
		sent, inFlight := w.sync.inFlight(slice.dir)
		want := layout.Online
		if w.sync.lags(slice.dir) || slice.uid != "" && inFlight && (sent.IsEmpty() || !sent.Intersection(layout.Online).IsSubsetOf(slice.want)) {
			want = layout.Pool
		}
		// An earlier agent may have ended while the pods of a class were narrowed.
		orphans := w.narrowed == nil && slice.uid == "" && !p.inherits(w.cpusOf(slice.dir))
		// A pod with grants has a set on every scope, and the runtime may be about to write one.
		if !slice.needs.IsEmpty() || slice.holdsPods || p.inherits(want) && !orphans && !parents[slice.dir] {
			continue
		}
		for _, dir := range below(slice) {
			dir = w.tree.processDir(dir)
			i := slices.IndexFunc(slice.children, func(t *target) bool { return t.dir == dir })
			if i < 0 {
				if have := w.cpusOf(dir); !orphans && !p.inherits(have) && !have.Equal(w.narrowed[dir]) {
					continue // another writer's
				}
				i, slice.children = len(slice.children), append(slice.children, &target{dir: dir, want: layout.Online, fileOnly: true})
			}
			if child := slice.children[i]; !p.inherits(want) || !w.narrowed[dir].IsEmpty() {
				child.want, child.fileOnly = want, true
				narrowed = append(narrowed, child)
			}
		}
	}
	return narrowed
}

// remember notes what the pass has left in the files of the children that narrowChildren returned.
func (w *Writer) remember(p *pass, children []*target) {
	w.narrowed = map[string]cpuset.Set{}
	for _, child := range children {
		if !p.inherits(child.have) {
			w.narrowed[child.dir] = child.have
		}
	}
}

// cpusOf returns a cgroup's own cpuset, which is empty if that cannot be read.
func (w *Writer) cpusOf(dir string) cpuset.Set {
	cpus, _ := w.tree.Group(dir).Set(CPUs)
	return cpus
}

// waitFor returns when systemd has been told of some slices and their scopes, or ctx ends.
func (s *systemdSync) waitFor(ctx context.Context, wanted []string) {
	s.await(ctx, wanted, func() bool { return !s.pending(wanted) })
}

// pending reports whether one of some slices, or a scope of it, has a call queued or in flight. It needs the lock.
func (s *systemdSync) pending(wanted []string) bool {
	return slices.ContainsFunc(wanted, func(slice string) bool { return s.calls[slice] != nil }) ||
		slices.ContainsFunc(s.queue, func(dir string) bool { return slices.Contains(wanted, s.tree.sliceOf(dir)) })
}

// markLagging marks the class slices that have a call, until they have none. It reports whether that is news.
func (s *systemdSync) markLagging() (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slice := range s.tree.classDirs() {
		if s.calls[slice] != nil && !s.lagging[slice] {
			s.lagging[slice], news = true, true
		}
	}
	return news
}

func (s *systemdSync) lags(dirs ...string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(dirs, func(dir string) bool { return s.lagging[dir] })
}

// inFlight returns the value of a call that systemd has been sent for a cgroup.
func (s *systemdSync) inFlight(dir string) (cpuset.Set, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.calls[s.tree.sliceOf(dir)]; c != nil && c.sent && c.dir == dir {
		return c.cpus, true
	}
	return cpuset.Set{}, false
}

// mayWrite reports whether cpus is a value that systemd has, or has been sent, for a cgroup.
func (s *systemdSync) mayWrite(dir string, cpus cpuset.Set) bool {
	if sent, ok := s.inFlight(dir); ok && sent.Equal(cpus) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.cgroups[dir]; g != nil {
		return g.recorded.Equal(cpus)
	}
	return cpus.IsEmpty()
}

// threat returns a call in flight whose old value the other level cannot keep from the grants
// of the pod at own. The caller holds the lock.
func (s *systemdSync) threat(own string, grants, pool cpuset.Set) *call {
	for slice, c := range s.calls {
		g := s.cgroups[c.dir]
		if !c.sent || g != nil && g.cpus.Equal(c.cpus) {
			continue
		}
		var harms bool
		switch {
		case c.dir == own || c.dir == s.tree.root || c.dir == filepath.Dir(own):
			harms = !c.cpus.IsEmpty() && !grants.IsSubsetOf(c.cpus)
		case filepath.Dir(c.dir) == own: // without g the scope is the runtime's to write
			harms = g == nil && exists(c.dir) || g != nil && grants.Overlaps(g.cpus.Union(c.cpus))
		case c.dir == slice: // children that have nothing in common with it get all of it
			harms = grants.Overlaps(c.cpus) && !pool.Overlaps(c.cpus)
		}
		if harms {
			return c
		}
	}
	return nil
}
