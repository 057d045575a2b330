package cgroup

import (
	"path/filepath"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// Layout is the wanted cpuset of every cgroup that the agent writes.
type Layout struct {
	Online cpuset.Set
	// Possible is every CPU that the machine could have. A cpuset cannot be
	// cleared, so this is written where one should inherit again.
	Possible cpuset.Set
	// Fence is for kubepods.
	Fence cpuset.Set
	// Pool is for the Burstable and BestEffort slices and for every Guaranteed pod.
	Pool cpuset.Set
	// Pods are those that need more than the pool on their slice, by UID.
	Pods map[string]Pod
	// KubeletsLeaves says that the kubelet writes the containers' cpusets. Cgroup v1 then gets no fence.
	KubeletsLeaves bool
}

// Pod is a pod's part of a Layout.
type Pod struct {
	// Burstable is true for a pod of that class, and false for a Guaranteed one.
	Burstable bool
	// Exclusive is added to the pool on the pod's slice.
	Exclusive cpuset.Set
	// Fenced gives the pod's cgroup the whole fence on cgroup v1, where the runtime
	// could not apply a stored set again if that were outside it.
	Fenced bool
	// Leaves that are not listed are left to the runtime. On cgroup v1 they get the pool, unless they are within Exclusive.
	Leaves []Leaf
	// Partitions are made where the kernel has them. Every other partition that a Writer made in the pod is dissolved.
	Partitions []Partition
}

// Leaf is the cgroup of a container or a sandbox.
type Leaf struct {
	ID   string
	CPUs cpuset.Set
	// FileOnly keeps the change from systemd, which would apply the unit's device rules again.
	FileOnly bool
}

// target is one cgroup with what it should hold.
type target struct {
	dir  string
	want cpuset.Set
	// needs must be in the effective set, since a child depends on it.
	needs    cpuset.Set
	uid      string
	fileOnly bool
	// hollow is true for a scope whose processes are all in its child. A partition there leaves it other CPUs.
	hollow bool
	// holdsPods is true for a class's slice whose pods each have a cpuset of their own.
	holdsPods bool
	children  []*target
	// have is cpuset.cpus as last read or written. Empty means that it inherits.
	have cpuset.Set
	gone bool
}

func (p Pod) of(uid string) workload.Pod {
	if p.Burstable {
		return workload.Pod{UID: uid, QoS: workload.Burstable}
	}
	return workload.Pod{UID: uid, QoS: workload.Guaranteed}
}

// targets matches a layout with the folders that exist. It looks below the Burstable slice only
// where a pod there may have grants, so the shared classes' containers otherwise add no work.
func (t *Tree) targets(layout Layout, burstableConfined bool) (*target, error) {
	root := &target{dir: t.root, want: layout.Fence, children: []*target{
		t.burstableTarget(layout, burstableConfined),
		{dir: t.classDir(workload.BestEffort), want: layout.Pool},
	}}
	uids, err := t.podsOf(workload.Guaranteed)
	for _, uid := range uids {
		root.children = append(root.children, t.podTarget(uid, layout.Pods[uid], layout, layout.Pool))
	}
	return root, err
}

// podTarget gives a pod's slice its grants and shared.
func (t *Tree) podTarget(uid string, pod Pod, layout Layout, shared cpuset.Set) *target {
	slice := &target{dir: t.PodDir(pod.of(uid)), want: shared.Union(pod.Exclusive), needs: pod.Exclusive, uid: uid}
	if len(pod.Leaves) > 0 {
		slice.children = t.leafTargets(slice.dir, pod, layout)
	}
	return slice
}

func (t *Tree) leafTargets(podDir string, pod Pod, layout Layout) []*target {
	monitor := layout.Pool
	if pod.Exclusive.IsEmpty() {
		monitor = layout.Online
	}
	names, _ := subfolders(podDir) // the pod may have just ended
	var leaves []*target
	for _, name := range names {
		dir := filepath.Join(podDir, name)
		if isMonitor(name) {
			leaves = append(leaves, &target{dir: dir, want: monitor, fileOnly: !isUnit(dir)})
		}
		for _, leaf := range pod.Leaves {
			if isLeafOf(name, leaf.ID) {
				leaves = append(leaves, t.leafTarget(dir, leaf, layout.Online))
			}
		}
	}
	return leaves
}

// leafTarget writes the cgroup that holds the processes, and a scope around that only if the runtime has confined it too.
func (t *Tree) leafTarget(dir string, leaf Leaf, online cpuset.Set) *target {
	own := &target{dir: dir, want: leaf.CPUs, fileOnly: leaf.FileOnly || !isUnit(dir)}
	inner := t.processDir(dir)
	if inner == dir {
		return own
	}
	own.hollow, own.children = true, []*target{{dir: inner, want: leaf.CPUs, fileOnly: true}}
	if cpus, _ := t.Group(dir).Set(CPUs); cpus.IsEmpty() || online.IsSubsetOf(cpus) {
		return own.children[0]
	}
	return own
}
