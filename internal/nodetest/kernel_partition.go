package nodetest

import (
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"stowage.dev/stowage/cpuset"
)

// This file models the remote cpuset partitions of Linux 6.12.

const (
	exclusiveFile = "cpuset.cpus.exclusive"
	partitionFile = "cpuset.cpus.partition"
)

// partition is a cgroup's request for one. It is valid while it has cpus.
type partition struct {
	kind, fault string
	cpus        cpuset.Set
}

// Partition returns the CPUs of a cgroup's partition, or none if it has no valid one.
func (k *Kernel) Partition(dir string) cpuset.Set {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.partitions[dir].cpus
}

// HostCPUs returns where the processes of the root cgroup run.
func (k *Kernel) HostCPUs() cpuset.Set { return k.Effective(k.Mount) }

// Warnings counts the kernel's warnings.
func (k *Kernel) Warnings() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.warnings
}

// withheld returns the CPUs that the root cgroup has given away.
func (k *Kernel) withheld() (all cpuset.Set) {
	for _, p := range k.partitions {
		all = all.Union(p.cpus)
	}
	for _, cpus := range k.stranded {
		all = all.Union(cpus)
	}
	return all
}

func (k *Kernel) siblings(dir string) (all []string) {
	for other := range k.cpus {
		if other != dir && filepath.Dir(other) == filepath.Dir(dir) {
			all = append(all, other)
		}
	}
	return all
}

// claim returns the CPUs by which the kernel judges whether a cgroup conflicts with a sibling's partition.
func (k *Kernel) claim(dir string) cpuset.Set {
	if exclusive := k.exclusive[dir]; !exclusive.IsEmpty() {
		return exclusive
	}
	return k.cpus[dir]
}

// obtainable returns the part of a cgroup's claim that every ancestor lists as exclusive.
func (k *Kernel) obtainable(dir string) cpuset.Set {
	cpus := k.claim(dir)
	for above := filepath.Dir(dir); above != k.Mount; above = filepath.Dir(above) {
		cpus = cpus.Intersection(k.exclusive[above])
	}
	return cpus
}

// followCpuset follows a write of a cgroup's cpuset. One that overlaps a sibling's partition takes
// the path for local partitions, which warns, and does not give the CPUs back to the root.
func (k *Kernel) followCpuset(dir string) {
	for _, sibling := range k.siblings(dir) {
		if p := k.partitions[sibling]; p.cpus.Overlaps(k.claim(dir)) {
			k.warnings++
			k.stranded[sibling], k.partitions[sibling] = p.cpus, partition{kind: p.kind, fault: "Cpu list in cpuset.cpus not exclusive"}
		}
	}
	k.refit()
}

// refit makes each valid partition follow its claim, its ancestors and hotplug.
func (k *Kernel) refit() {
	for dir, p := range k.partitions {
		if p.cpus.IsEmpty() {
			continue
		}
		// Only a change of its own may take CPUs from a partition.
		if p.cpus = k.obtainable(dir); !p.cpus.Equal(k.claim(dir)) || !p.cpus.Overlaps(k.online) {
			p.cpus, p.fault = cpuset.Set{}, "Invalid cpu list in cpuset.cpus.exclusive"
		}
		k.partitions[dir] = p
	}
}

func (k *Kernel) setExclusive(dir string, cpus cpuset.Set) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, sibling := range k.siblings(dir) {
		theirs, own := k.exclusive[sibling], k.cpus[sibling]
		claim := cpus
		if claim.IsEmpty() {
			claim = k.cpus[dir]
		}
		partitioned := !k.partitions[dir].cpus.IsEmpty() || !k.partitions[sibling].cpus.IsEmpty()
		if partitioned && claim.Overlaps(k.claim(sibling)) || cpus.Overlaps(theirs) || theirs.IsEmpty() && !own.IsEmpty() && own.IsSubsetOf(cpus) {
			return &fs.PathError{Op: "write " + cpus.String(), Path: dir, Err: syscall.EINVAL}
		}
	}
	k.exclusive[dir] = cpus
	k.refit()
	k.tellWritten(dir)
	return nil
}

// setPartition never fails: a request that cannot be met reads as invalid.
func (k *Kernel) setPartition(dir, kind string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.tellWritten(dir)
	was := k.partitions[dir]
	switch {
	case kind == "member":
		delete(k.partitions, dir)
		delete(k.stranded, dir)
		return
	case !was.cpus.IsEmpty():
		k.partitions[dir] = partition{kind: kind, cpus: was.cpus}
		return
	}
	p := partition{kind: kind, cpus: k.obtainable(dir)}
	switch {
	case slices.ContainsFunc(k.siblings(dir), func(sibling string) bool { return k.claim(sibling).Overlaps(k.claim(dir)) }):
		p.cpus, p.fault = cpuset.Set{}, "Cpu list in cpuset.cpus not exclusive"
	case !p.cpus.Overlaps(k.online) || p.cpus.Overlaps(k.withheld()) || k.effective(k.Mount).IsSubsetOf(p.cpus):
		p.cpus, p.fault = cpuset.Set{}, "Invalid cpu list in cpuset.cpus.exclusive"
	}
	k.partitions[dir] = p
}

func (k *Kernel) partitionText(dir string) string {
	switch p, asked := k.partitions[dir]; {
	case !asked:
		return "member"
	case p.cpus.IsEmpty():
		return p.kind + " invalid (" + p.fault + ")"
	default:
		return p.kind
	}
}
