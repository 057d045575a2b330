package cgroup

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/workload"
)

// Writer makes every change to one tree, and applies layouts one at a time.
//
// It writes the cgroup files itself and then tells systemd, which would otherwise
// undo them. So a layout holds when Apply returns even if D-Bus stalls or is denied.
type Writer struct {
	tree *Tree
	sync *systemdSync
	// partitions is nil without a journal.
	partitions *partitions
	turn       chan struct{}
	writes     atomic.Int64
	setErr     atomic.Pointer[error]
	// classes holds the cpusets of kubepods and the two classes after the last pass, by folder. It is nil on cgroup v1 and after a fault.
	classes atomic.Pointer[map[string]cpuset.Set]
	// narrowed holds the pool that was written to cgroups which otherwise inherit it, by folder. It is nil before the first pass.
	narrowed map[string]cpuset.Set
	// burstableInherits is true once no Burstable pod is left with the pool for the sake of a grant in that class.
	burstableInherits bool
	// burstableHolds is true while a new one would inherit such a grant.
	burstableHolds atomic.Bool
	// quiet is when a thorough pass on cgroup v1 last found nothing to do, if none has written since.
	quiet time.Time
}

// thoroughPeriod is the longest time between two looks at every container on cgroup v1.
const thoroughPeriod = 10 * time.Second

// NewWriter returns a Writer. units is used only where systemd owns the tree.
func NewWriter(tree *Tree, units Units) *Writer {
	w := &Writer{tree: tree, turn: make(chan struct{}, 1)}
	w.sync = &systemdSync{
		tree: tree, units: units,
		betweenPasses: func(f func()) {
			w.turn <- struct{}{}
			defer func() { <-w.turn }()
			f()
		},
		write: func(dir string, cpus cpuset.Set) error {
			w.writes.Add(1)
			return tree.Group(dir).write(CPUs, cpus.String())
		},
		others: map[string][]func(){}, calls: map[string]*call{}, awaited: map[string]int{}, lagging: map[string]bool{},
		progress: make(chan struct{}),
	}
	return w
}

// Tree returns the cgroups that w writes.
func (w *Writer) Tree() *Tree { return w.tree }

// Apply makes the cgroups match the layout and reads them back. It asks for the layout
// once it has its turn, so an older one never overwrites a newer; false means leave all as it is.
// It returns by ctx's deadline, with an error unless the kernel's files are right. Until
// then it waits for systemd to be told of every cgroup, so hooks use ApplyFor.
func (w *Writer) Apply(ctx context.Context, current func() (Layout, bool)) error {
	_, err := w.pass(ctx, current)
	if w.sync.wait(ctx); ctx.Err() == nil && w.partitions.awaitsSystemd() {
		_, err = w.pass(ctx, current)
	}
	return err
}

// pass returns the layout that it applied, or nil if there was none or ctx ended.
func (w *Writer) pass(ctx context.Context, current func() (Layout, bool)) (*Layout, error) {
	select {
	case w.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for an earlier cgroup write: %w", ctx.Err())
	}
	var applied *Layout
	done := make(chan error, 1)
	go func() {
		defer func() { <-w.turn }()
		defer fault.Recover(ctx)
		var err error
		if layout, ok := current(); ok {
			applied, err = &layout, w.apply(layout)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return applied, err
	case <-ctx.Done():
		return nil, fmt.Errorf("write cgroups: %w", ctx.Err())
	}
}

func (w *Writer) apply(layout Layout) error {
	if w.tree.CgroupVersion() == 1 {
		return w.applyV1(layout)
	}
	w.classes.Store(nil)
	// No sibling may be widened onto a partition, so a pass that cannot shrink one writes nothing.
	if err := w.partitions.trim(layout); err != nil {
		return err
	}
	w.burstableInherits = w.burstableInherits || !w.tree.burstableHasSets()
	root, err := w.tree.targets(layout, !w.burstableInherits)
	if err != nil {
		return fmt.Errorf("list pod cgroups: %w", err)
	}
	w.burstableHolds.Store(root.children[0].holdsPods)
	p := &pass{tree: w.tree, layout: layout}
	var narrowed []*target
	if w.tree.systemdHasCpusets() {
		p.bySystemd, narrowed = w.sync.mayWrite, w.narrowChildren(root, layout)
	}
	p.converge(root)
	if root.gone && len(p.errs) == 0 {
		return fmt.Errorf("%s has no %s; enable the cpuset controller for it", root.dir, CPUs)
	}
	p.readBack(root)
	w.burstableInherits = !root.children[0].holdsPods && len(p.errs) == 0 && (w.burstableInherits || p.writes == 0 && !w.CallsPending())
	w.writes.Add(int64(p.writes))
	if burstable, bestEffort := root.children[0], root.children[1]; len(p.errs) == 0 {
		w.classes.Store(&map[string]cpuset.Set{root.dir: root.have, burstable.dir: burstable.have, bestEffort.dir: bestEffort.have})
	}
	if w.tree.systemdHasCpusets() {
		w.remember(p, narrowed)
		w.sync.offer(p.settled, narrowed, layout.Possible)
	}
	w.partitions.extend(layout)
	return p.outcome()
}

// applyV1 tells systemd nothing, since that leaves the cpusets of cgroup v1 alone.
func (w *Writer) applyV1(layout Layout) error {
	p := &v1Pass{pass: pass{tree: w.tree, layout: layout}, thorough: time.Since(w.quiet) >= thoroughPeriod}
	err := p.run()
	w.writes.Add(int64(p.writes))
	switch {
	case p.writes > 0 || len(p.errs) > 0:
		w.quiet = time.Time{}
	case p.thorough:
		w.quiet = time.Now()
	}
	return err
}

// LeafCPUs returns the cpuset of a container's cgroup. It is empty if that inherits or cannot be read.
func (w *Writer) LeafCPUs(pod workload.Pod, id string) cpuset.Set {
	leaf, ok := w.tree.LeafGroup(pod, id)
	if !ok {
		return cpuset.Set{}
	}
	return w.cpusOf(leaf.Dir)
}

// Pool returns the CPUs that the kernel gives to BestEffort pods.
func (w *Writer) Pool() (cpuset.Set, error) {
	return w.tree.Group(w.tree.classDir(workload.BestEffort)).Set(EffectiveCPUs)
}

// Writes returns how many cpuset files have been written.
func (w *Writer) Writes() int64 { return w.writes.Load() }

// SystemdError returns why systemd could not be told of the last change, or nil.
// Until it can, systemd may undo a cpuset, which the next Apply repairs.
func (w *Writer) SystemdError() error { return w.sync.lastError() }

// CallsPending reports whether a call to systemd is queued or in flight.
func (w *Writer) CallsPending() bool {
	w.sync.mu.Lock()
	defer w.sync.mu.Unlock()
	return !w.sync.idle()
}
