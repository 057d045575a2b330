package limits

import (
	"context"
	"errors"
	"fmt"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// UpdateSandbox vetoes a memory limit that the pod's usage does not fit in.
func (k *Keeper) UpdateSandbox(_ context.Context, sandbox workload.Sandbox, change workload.Resources) error {
	pod := sandbox.Pod
	writer, err := k.Cgroups()
	if err != nil || change.MemoryLimit <= 0 {
		return nil //nolint:nilerr // without cgroups to read, the kubelet's own check stands
	}
	limit := change.MemoryLimit
	if spec := k.Cache.Get(pod.UID); spec != nil {
		limit += spec.Spec.Overhead.Memory().Value() // which the kubelet sends apart
	}
	return k.check(pod, "", writer.Tree().PodGroup(pod), limit)
}

// Update vetoes a memory limit that the container's usage does not fit in.
// Any update applies the stored limit again, so that is checked too.
func (k *Keeper) Update(_ context.Context, sandbox workload.Sandbox, c workload.Container, change workload.Resources) (nri.Adjustment, error) {
	if writer, err := k.Cgroups(); err == nil && c.State == workload.Running {
		if dir, ok := writer.Tree().LeafGroup(sandbox.Pod, c.ID); ok {
			return nri.Adjustment{}, k.check(sandbox.Pod, c.Name, dir, c.Resources.Merge(change).MemoryLimit)
		}
	}
	return nri.Adjustment{}, nil
}

func (k *Keeper) check(pod workload.Pod, container string, dir cgroup.Group, limit int64) error {
	settings := k.Settings()
	var inUse cgroup.InUseError
	if !settings.Check || !errors.As(settings.veto(dir, limit), &inUse) {
		return nil
	}
	key := [2]string{pod.UID, container}
	k.mu.Lock()
	repeated := k.vetoed[key] == limit
	k.vetoed[key] = limit
	k.mu.Unlock()
	if !repeated {
		k.Notify(Notice{Finding: Finding{ShrinkVetoed, pod, container, cgroup.MemoryMax, inUse.Error()}})
	}
	if settings.Mode == config.Observe {
		return nil
	}
	// The kubelet writes the pod's status whenever this text changes, so it leaves the usage out.
	return fmt.Errorf("stowage: %s uses too much memory for a limit of %s with the memoryShrinkMargin of %s; the resize completes when it uses less",
		subject(container), cgroup.Size(limit), cgroup.Size(inUse.Margin))
}

// veto returns a cgroup.InUseError if writing limit could get a process of the cgroup killed.
func (s Settings) veto(dir cgroup.Group, limit int64) error {
	terms := s.shrinkTo(limit)
	terms.DropsCache = true
	return dir.CheckMemoryLimit(limit, &terms)
}

// Applied lifts the quota that the runtime has just written on a container with exclusive CPUs.
func (k *Keeper) Applied(ctx context.Context, pod workload.Sandbox, applied workload.Container) {
	if !pod.MayPin() {
		return
	}
	view := k.Grants.ViewOf(pod.UID).InForce()
	writer, err := k.Cgroups()
	if err != nil || len(view.Pods) != 1 || view.Rules.Mode != config.Enforce {
		return
	}
	// The pod states belong to Pass.
	v := podCheck{Keeper: k, podState: &podState{pod: view.Pods[0]}, passInputs: passInputs{grantMode: config.Enforce}, writer: writer, rules: view.Rules}
	if c := v.container(applied.Name); c.ID == applied.ID && c.State == workload.Running && v.claimOf(&c) == exclusive {
		var found comparison
		v.compareLeaf(&found, &c, false)
		for _, d := range found.differences {
			v.setQuota(ctx, d)
		}
	}
}
