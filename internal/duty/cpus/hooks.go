package cpus

import (
	"context"
	"fmt"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// Synchronized implements nri.Handler.
func (p *Pinner) Synchronized(sandboxes []workload.Sandbox, containers map[string][]workload.Container) {
	for i, sandbox := range sandboxes {
		for j, c := range containers[sandbox.UID] {
			sandboxes[i], containers[sandbox.UID][j] = p.withLayout(sandboxes[i], c), p.remembered(sandbox.Pod, c)
		}
	}
	p.Grants.Synchronize(sandboxes, containers)
	p.Changed()
}

// SandboxStarted puts a Guaranteed pod's slice on the pool. The other classes inherit it.
func (p *Pinner) SandboxStarted(ctx context.Context, sandbox workload.Sandbox) {
	p.Grants.SandboxStarted(sandbox)
	if sandbox.MayPin() || p.Writer.Lags(sandbox.Pod) {
		p.enforceOrLater(ctx, sandbox.Pod)
	}
	p.Changed()
}

// enforceFor makes the cgroups match the grant manager, and waits for no other pod's call to systemd.
func (p *Pinner) enforceFor(ctx context.Context, pod workload.Pod) error {
	return p.Writer.ApplyFor(ctx, pod, p.Grants.Layout)
}

// enforceOrLater is for hooks that must not fail. Reconcile tries again and reports.
func (p *Pinner) enforceOrLater(ctx context.Context, pod workload.Pod) {
	if err := p.enforceFor(ctx, pod); err != nil {
		p.Log.Warn("Could not set cpusets in a hook; will retry", "err", err)
	}
}

// SandboxStopped implements nri.Handler.
func (p *Pinner) SandboxStopped(sandbox workload.Sandbox) {
	p.Grants.SandboxStopped(sandbox)
	p.Changed()
}

// Create shrinks the pool before it returns a grant. Applied makes sure of systemd, so the grant is exclusive from the first instruction.
func (p *Pinner) Create(ctx context.Context, sandbox workload.Sandbox, c workload.Container, mounts []string) (adjustment nri.Adjustment, _ error) {
	defer func() {
		// A grant's start calls for a pass anyway, and one now would compete with the runtime.
		if sandbox.MayPin() && adjustment.CPUs.IsEmpty() {
			p.Changed()
		}
	}()
	sandbox = p.withLayout(sandbox, c)
	decision, err := p.place(sandbox, c)
	if err != nil {
		return nri.Adjustment{}, fmt.Errorf("stowage: %w", err)
	}
	if decision.Undo != nil {
		if err := p.Writer.Prepare(ctx, sandbox.Pod, p.Grants.Layout); cgroup.Concerns(err, sandbox.UID) {
			decision.Sets = decision.Undo()
			if c.Attempt == 0 || c.FailClosed {
				return nri.Adjustment{}, notCleared(err)
			}
			p.Log.Warn("Could not set cpusets; the container restarts on what it held", "pod", sandbox.String(), "container", c.Name, "err", err)
		}
	}
	adjustment = nri.Adjustment{CPUs: decision.CPUs, Mems: decision.Mems, Annotations: decision.Annotations}
	// A sandbox has CPUs of its own, and may fail on a mount that the kubelet did not ask for.
	if workload.CanMount(mounts) && p.Grants.Pinning() && sandbox.Layout == workload.OwnCgroups {
		if adjustment.Source, err = p.Files.For(p.Grants, sandbox.Pod, c.Name); err != nil {
			p.Log.Warn("The container starts without its CPU files", "pod", sandbox.String(), "container", c.Name, "err", err)
		}
		adjustment.Destination = workload.MountPoint
	}
	return adjustment, nil
}

func notCleared(err error) error {
	return fmt.Errorf("stowage: could not move other pods off the granted CPUs; the kubelet will try again: %w", err)
}

// Update moves the pinned set in the same runtime call as the limits.
func (p *Pinner) Update(ctx context.Context, sandbox workload.Sandbox, c workload.Container, change workload.Resources) (nri.Adjustment, error) {
	c = p.remembered(sandbox.Pod, c)
	decision, err := p.Grants.Update(sandbox, c, change)
	if err != nil {
		return nri.Adjustment{}, fmt.Errorf("stowage: %w", err)
	}
	if decision.Undo != nil {
		if err := p.enforceFor(ctx, sandbox.Pod); cgroup.Concerns(err, sandbox.UID) {
			decision.Undo()
			p.Changed()
			return nri.Adjustment{}, notCleared(err)
		}
	}
	if !decision.IsEmpty() {
		p.noteOwn(sandbox.Pod, c.ID)
	}
	sets := workload.Resources{CPUs: decision.CPUs, Mems: decision.Mems}
	if noted := p.Files.notedSets(sandbox.Pod, c.ID); !noted.CPUs.IsEmpty() || !noted.Mems.IsEmpty() { // which the runtime is to learn again
		sets = noted.Merge(change).Merge(sets)
	}
	return nri.Adjustment{CPUs: sets.CPUs, Mems: sets.Mems}, nil
}

// Applied puts a shared container that is beside a grant on the pool, and frees what a resize gave up.
// Before a grant's first instruction it waits for systemd, and makes the partition.
func (p *Pinner) Applied(ctx context.Context, sandbox workload.Sandbox, c workload.Container) {
	c = p.withApplied(sandbox.Pod, c)
	p.noteSets(sandbox.Pod, c)
	unsettled := p.Grants.Record(p.withLayout(sandbox, c), c)
	pinned := sandbox.MayPin() && !c.Resources.CPUs.IsEmpty()
	if unsettled || p.Writer.Lags(sandbox.Pod) || pinned && (p.Writer.CanPartition() || p.Writer.Unsynced(sandbox.Pod)) {
		p.enforceOrLater(ctx, sandbox.Pod)
		p.publish(p.Grants.ViewOf(sandbox.UID))
	}
	if sandbox.MayPin() {
		p.Changed()
	}
}

func (p *Pinner) publish(view grants.View) {
	if err := p.Files.Write(view); err != nil {
		p.Log.Warn("Could not update the containers' CPU files", "err", err)
	}
}

// Stopped implements nri.Handler.
func (p *Pinner) Stopped(sandbox workload.Sandbox, c workload.Container) {
	p.Grants.Record(sandbox, c)
	if sandbox.MayPin() {
		p.Changed()
	}
}
