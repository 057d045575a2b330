package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// A partition takes CPUs out of the effective set of every other cgroup, present or future. Since Linux 6.7
// a leaf can be one if it and each ancestor list the CPUs as exclusive. The leaf's own list also keeps any
// write to its cpuset from moving the partition onto a sibling.

const (
	exclusiveCPUs File = "cpuset.cpus.exclusive"
	partitionType File = "cpuset.cpus.partition"

	member = "member"
	// partitionRetry is the pause after the kernel has refused a partition. Each try rebuilds its scheduling domains.
	partitionRetry = 30 * time.Second
)

// Partition is a grant that the kernel is to keep every other cgroup off.
type Partition struct {
	// ID is the container's.
	ID   string
	CPUs cpuset.Set
	// Isolated also ends load balancing among the CPUs.
	Isolated bool
}

func (p Partition) kind() string {
	if p.Isolated {
		return "isolated"
	}
	return "root"
}

// PartitionState is what the kernel has made of a Partition.
type PartitionState struct {
	// Type is "root" or "isolated", or "" where there is no partition.
	Type string
	// Why says why there is none, and Refused is true if that is the kernel's answer.
	Why     string
	Refused bool
}

// partitions makes and dissolves those of one tree. Only a pass may call trim and extend.
type partitions struct {
	tree *Tree
	// journal has a file for each pod in which there may be some, named after the pod's folder.
	// Those of any other pod are someone else's.
	journal string
	// bySystemd returns the CPUs that systemd may write to a cgroup.
	bySystemd func(dir string) cpuset.Set
	// whole holds the containers whose partitions trim found as they should be, by ID.
	whole    map[string]bool
	refusals map[string]refusal

	states   atomic.Pointer[map[string]PartitionState]
	deferred atomic.Bool
}

type refusal struct {
	at    time.Time
	cpus  cpuset.Set
	state PartitionState
}

// WithPartitions lets w make partitions, where the kernel has them. journal is a folder that lasts until a reboot.
func (w *Writer) WithPartitions(journal string) *Writer {
	if _, err := w.tree.Group(w.tree.root).Read(exclusiveCPUs); err == nil && w.tree.CgroupVersion() == 2 && journal != "" {
		w.partitions = &partitions{tree: w.tree, journal: journal, bySystemd: w.sync.mayHold}
	}
	return w
}

// CanPartition is false before Linux 6.7, and on cgroup v1.
func (w *Writer) CanPartition() bool { return w.partitions != nil }

// Partitions returns what the last pass read back, by container ID.
func (w *Writer) Partitions() map[string]PartitionState {
	if w.partitions == nil || w.partitions.states.Load() == nil {
		return nil
	}
	return *w.partitions.states.Load()
}

// awaitsSystemd reports whether the last pass left a partition unmade until systemd has answered.
func (p *partitions) awaitsSystemd() bool { return p != nil && p.deferred.Load() }

// trim takes from the partitions every CPU that the layout does not give them, and dissolves the invalid ones.
func (p *partitions) trim(layout Layout) error {
	if p == nil {
		return nil
	}
	p.whole = map[string]bool{}
	noted, err := os.ReadDir(p.journal)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("list the partitions: %w", err)
	}
	if len(noted) == 0 {
		return nil
	}
	wanted := map[string][]Partition{}
	for uid, pod := range layout.Pods {
		wanted[p.noteOf(pod.of(uid))] = pod.Partitions
	}
	var ended []string
	narrowed := false
	for _, entry := range noted {
		changed, left, err := p.trimPod(filepath.Join(p.tree.root, strings.ReplaceAll(entry.Name(), ":", "/")), wanted[entry.Name()])
		if err != nil && !Vanished(err) {
			return fmt.Errorf("shrink a partition: %w", err)
		}
		if narrowed = narrowed || changed; !left {
			ended = append(ended, entry.Name())
		}
	}
	if !narrowed && len(ended) == 0 {
		return nil
	}
	err = p.narrowRoot()
	for _, name := range ended {
		if err == nil {
			err = os.Remove(filepath.Join(p.journal, name))
		}
	}
	return err
}

// noteOf names a pod's file in the journal.
func (p *partitions) noteOf(pod workload.Pod) string {
	return strings.ReplaceAll(strings.TrimPrefix(p.tree.PodDir(pod), p.tree.root+"/"), "/", ":")
}

// trimPod reports whether it has narrowed the pod's exclusive CPUs, and whether any are left.
func (p *partitions) trimPod(dir string, wanted []Partition) (narrowed, left bool, err error) {
	names, err := subfolders(dir)
	if err != nil {
		return false, false, err
	}
	var all cpuset.Set
	for _, name := range names {
		var want Partition
		if i := slices.IndexFunc(wanted, func(w Partition) bool { return isLeafOf(name, w.ID) }); i >= 0 {
			want = wanted[i]
		}
		// Without a list of its own a cgroup claims its cpuset, which a runtime may have put on a sibling's partition.
		if err := p.trimLeaf(filepath.Join(dir, name), want); errors.Is(err, syscall.EINVAL) && p.dissolve(dir, names, wanted) {
			return p.trimPod(dir, nil)
		} else if err != nil && !Vanished(err) {
			return false, true, err
		}
		all = all.Union(want.CPUs)
	}
	narrowed, err = p.cut(dir, all)
	return narrowed, !all.IsEmpty(), err
}

// dissolve ends the partitions of a pod, which the pass makes again where it can, and reports whether there were any.
func (p *partitions) dissolve(dir string, names []string, wanted []Partition) (found bool) {
	for _, want := range wanted {
		delete(p.whole, want.ID)
	}
	for _, name := range names {
		leaf := p.tree.Group(p.tree.processDir(filepath.Join(dir, name)))
		if state, err := leaf.Read(partitionType); err == nil && state != member && leaf.write(partitionType, member) == nil {
			found = true
		}
	}
	return found
}

func (p *partitions) trimLeaf(scope string, want Partition) error {
	leaf := p.tree.Group(p.tree.processDir(scope))
	have, err := leaf.Set(exclusiveCPUs)
	if err != nil {
		return err
	}
	if !have.IsEmpty() {
		state, err := leaf.Read(partitionType)
		switch stands := state == want.kind() && have.Overlaps(want.CPUs); {
		case err != nil:
			return err
		case stands:
			p.whole[want.ID] = want.CPUs.IsSubsetOf(have)
		case state != member:
			if err := leaf.write(partitionType, member); err != nil {
				return err
			}
		}
		if !have.IsSubsetOf(want.CPUs) {
			if err := p.setExclusive(leaf.Dir, have.Intersection(want.CPUs)); err != nil {
				return err
			}
		}
	}
	if leaf.Dir != scope {
		_, err = p.cut(scope, want.CPUs)
	}
	return err
}

// cut takes all but within off a cgroup's exclusive CPUs, and reports whether there were any.
func (p *partitions) cut(dir string, within cpuset.Set) (bool, error) {
	have, err := p.tree.Group(dir).Set(exclusiveCPUs)
	if err != nil || have.IsSubsetOf(within) {
		return false, err
	}
	return true, p.setExclusive(dir, have.Intersection(within))
}

// setExclusive ends the line, since the kernel does not see a write of nothing.
func (p *partitions) setExclusive(dir string, cpus cpuset.Set) error {
	return p.tree.Group(dir).write(exclusiveCPUs, cpus.String()+"\n")
}

// narrowRoot leaves the cgroups above the pods the exclusive CPUs that those have, whoever gave them those.
func (p *partitions) narrowRoot() error {
	burstable := p.tree.classDir(workload.Burstable)
	for _, dir := range slices.Backward(append(p.ancestors(burstable), burstable)) {
		parent := p.tree.root
		if dir == burstable {
			parent = burstable
		}
		// Most nodes have no partition in that class, which may have hundreds of pods.
		if own, err := p.tree.Group(dir).Set(exclusiveCPUs); own.IsEmpty() && (err == nil || Vanished(err)) {
			continue
		}
		var all cpuset.Set
		for _, child := range below(&target{dir: parent}) {
			cpus, err := p.tree.Group(child).Set(exclusiveCPUs)
			if err != nil && !Vanished(err) {
				return err
			}
			all = all.Union(cpus)
		}
		if _, err := p.cut(dir, all); err != nil {
			return err
		}
	}
	return nil
}

// ancestors returns the cgroups above dir, from the top. The root of the hierarchy has no list of its own.
func (p *partitions) ancestors(dir string) (all []string) {
	for dir = filepath.Dir(dir); dir != p.tree.mount && strings.HasPrefix(dir, p.tree.mount); dir = filepath.Dir(dir) {
		all = slices.Insert(all, 0, dir)
	}
	return all
}
