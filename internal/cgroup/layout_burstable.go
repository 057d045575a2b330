package cgroup

import (
	"slices"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// burstableHasSets reports whether anyone has ever written the cpuset of a Burstable pod.
func (t *Tree) burstableHasSets() bool {
	return slices.ContainsFunc(below(&target{dir: t.classDir(workload.Burstable)}), func(dir string) bool {
		cpus, err := t.Group(dir).Set(CPUs)
		return !cpus.IsEmpty() || err != nil && !Vanished(err)
	})
}

// burstableTarget is the class's slice. While it has to pass grants down, each of its pods has the pool in its own
// file. They inherit again in the pass after the one that has narrowed the slice, so none is ever on a grant.
// confined says that an earlier pass may have left them with the pool.
func (t *Tree) burstableTarget(layout Layout, confined bool) *target {
	slice := &target{dir: t.classDir(workload.Burstable), want: layout.Pool}
	var granted cpuset.Set
	asked := false
	for _, pod := range layout.Pods {
		if pod.Burstable {
			granted, asked = granted.Union(pod.Exclusive), true
		}
	}
	if !asked && !confined {
		return slice
	}
	shared := layout.Pool
	if have, _ := t.Group(slice.dir).Set(CPUs); granted.IsEmpty() && (have.IsSubsetOf(layout.Pool) || layout.Online.IsSubsetOf(layout.Pool)) {
		shared = layout.Online
	}
	slice.want = layout.Pool.Union(granted)
	slice.holdsPods = !layout.Online.IsSubsetOf(shared)
	uids, _ := t.podsOf(workload.Burstable) // a class without a folder has no pod
	for _, uid := range uids {
		pod := layout.Pods[uid]
		pod.Burstable = true
		slice.children = append(slice.children, t.podTarget(uid, pod, layout, shared))
	}
	return slice
}
