package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

var errAwaitsSystemd = errors.New("systemd has yet to record that the pod's other containers have left its CPUs")

// extend makes or grows the partitions that trim did not find whole. The pass has moved their siblings off the CPUs.
// A grant is in force without its partition, so a failure is a state and no error.
func (p *partitions) extend(layout Layout) {
	if p == nil {
		return
	}
	states, refusals, deferred := map[string]PartitionState{}, map[string]refusal{}, false
	for uid, pod := range layout.Pods {
		for _, want := range pod.Partitions {
			if last := p.refusals[want.ID]; !p.whole[want.ID] && last.cpus.Equal(want.CPUs) && time.Since(last.at) < partitionRetry {
				states[want.ID], refusals[want.ID] = last.state, last
				continue
			}
			var err error
			if !p.whole[want.ID] {
				err = p.form(pod.of(uid), want, layout)
			}
			switch {
			case err == nil:
				states[want.ID] = PartitionState{Type: want.kind()}
			case Vanished(err):
			case errors.Is(err, errAwaitsSystemd):
				states[want.ID], deferred = PartitionState{Why: err.Error()}, true
			default:
				states[want.ID] = PartitionState{Why: err.Error(), Refused: true}
				refusals[want.ID] = refusal{time.Now(), want.CPUs, states[want.ID]}
			}
		}
	}
	p.refusals = refusals
	p.states.Store(&states)
	p.deferred.Store(deferred)
}

// form leaves the container either a whole partition or none, since a smaller one would keep it from the rest of its grant.
func (p *partitions) form(pod workload.Pod, want Partition, layout Layout) error {
	leaf, ok := p.tree.LeafGroup(pod, want.ID)
	if !ok {
		return fs.ErrNotExist
	}
	err := p.tryForm(leaf, p.noteOf(pod), want, layout)
	if state, _ := leaf.Read(partitionType); err != nil && state != member && exists(filepath.Join(p.journal, p.noteOf(pod))) {
		return errors.Join(err, leaf.write(partitionType, member))
	}
	return err
}

func (p *partitions) tryForm(leaf Group, pod string, want Partition, layout Layout) error {
	for _, sibling := range below(&target{dir: filepath.Dir(leaf.Dir)}) {
		if sibling == leaf.Dir {
			continue
		}
		if cpus, _ := p.tree.Group(sibling).Set(CPUs); cpus.Overlaps(want.CPUs) {
			return fmt.Errorf("the cgroup %s beside it has CPUs %s", filepath.Base(sibling), cpus)
		}
		if p.bySystemd(sibling).Overlaps(want.CPUs) {
			return errAwaitsSystemd
		}
	}
	if err := errors.Join(os.MkdirAll(p.journal, 0o755), os.WriteFile(filepath.Join(p.journal, pod), nil, 0o600)); err != nil {
		return fmt.Errorf("note the partition: %v", err) //nolint:errorlint // a missing folder here is no cgroup that has vanished
	}
	for _, dir := range p.ancestors(leaf.Dir) {
		// Before Linux 6.11 only the CPUs in a cgroup's own cpuset can be exclusive.
		if own, err := p.tree.Group(dir).Set(CPUs); err == nil && own.IsEmpty() {
			if err := p.tree.Group(dir).write(CPUs, layout.Possible.String()); err != nil {
				return err
			}
		}
		if err := p.add(dir, want.CPUs); err != nil {
			return err
		}
	}
	if err := p.add(leaf.Dir, want.CPUs); err != nil {
		return err
	}
	state, err := leaf.Read(partitionType)
	if err == nil && state != want.kind() {
		if err = leaf.write(partitionType, want.kind()); err == nil {
			state, err = leaf.Read(partitionType)
		}
	}
	// The kernel accepts the write of a partition that it cannot make, and gives its reason when read.
	if err == nil && state != want.kind() {
		return errors.New("the kernel answers: " + state)
	}
	return err
}

// add lists cpus as exclusive in a cgroup.
func (p *partitions) add(dir string, cpus cpuset.Set) error {
	have, err := p.tree.Group(dir).Set(exclusiveCPUs)
	if err != nil || cpus.IsSubsetOf(have) {
		return err
	}
	err = p.setExclusive(dir, have.Union(cpus))
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("a cgroup beside %s has a claim to CPUs %s, or has no others", filepath.Base(dir), cpus)
	}
	return err
}
