package cpus

import (
	"context"
	"errors"
	"fmt"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
)

const (
	// enforceTimeout bounds the wait for cgroup writes outside hooks.
	enforceTimeout = 10 * time.Second
	// updateRetry is the pause after a runtime update that failed.
	updateRetry = 10 * time.Second
)

// Reconcile brings the grants up to date, and then the cgroups and the runtime's
// record. The notes tell of each record that was left stale; its CPUs are enforced all the same.
func (p *Pinner) Reconcile(ctx context.Context) (notes []string, err error) {
	for _, c := range p.Grants.Unplaced() {
		if leaf, ok := p.Writer.Tree().LeafGroup(c.Pod, c.ID); ok {
			if node, known := leaf.FullestNode(); known {
				p.Grants.NoteMemory(c, node)
			}
		}
	}
	p.Grants.Reconcile()
	enforceCtx, cancel := context.WithTimeout(ctx, enforceTimeout)
	defer cancel()
	unenforced := p.Enforce(enforceCtx)
	view := p.Grants.View()
	p.publish(view)
	p.noteKubelets(view)
	p.noteSizes(view)
	if err := p.Files.Prune(p.Grants); err != nil {
		p.Log.Warn("Could not remove the CPU files of ended pods", "err", err)
	}
	failed := map[string]failure{}
	for _, correction := range p.Grants.Corrections() {
		// The runtime may only be given a set that the pod's slice already has.
		if cgroup.Concerns(unenforced, correction.Pod.UID) {
			continue
		}
		id := correction.Container.ID
		last, known := p.failed[id]
		if !known || time.Since(last.at) > updateRetry {
			last = failure{time.Now(), p.correct(ctx, correction)}
		}
		if last.err != nil {
			failed[id] = last
			notes = append(notes, fmt.Sprintf("the runtime's record of %s container %s is not updated: %v", correction.Pod, correction.Container.Name, last.err))
		}
	}
	p.failed = failed
	return notes, unenforced
}

// correct re-enters the UpdateContainer hook, so no lock may be held.
func (p *Pinner) correct(ctx context.Context, c grants.Correction) error {
	if c.SkipRuntimeUpdate {
		return workload.ErrHookedGPU
	}
	// A container in a virtual machine has no leaf here.
	leaf, ok := p.Writer.Tree().LeafGroup(c.Pod, c.Container.ID)
	if stored := c.Container.Resources.MemoryLimit; ok && stored > 0 {
		if err := p.checkMemory(leaf, stored); err != nil {
			return err
		}
	}
	if ok && !c.Sets.Mems.IsEmpty() {
		if err := p.Writer.LetMemoryMigrate(leaf); err != nil {
			p.Log.Warn("Memory that is in use stays on its NUMA nodes", "pod", c.Pod.String(), "container", c.Container.Name, "err", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	p.noteOwn(c.Pod, c.Container.ID)
	sets := &runtimeapi.LinuxContainerResources{CpusetCpus: c.Sets.CPUs.String(), CpusetMems: c.Sets.Mems.String()}
	if c.LiftQuota {
		sets.CpuQuota = -1
	}
	if err := p.Runtime.UpdateResources(ctx, c.Container.ID, sets); err != nil {
		return err
	}
	updated := c.Container
	updated.Resources = updated.Resources.Merge(workload.Resources{CPUs: c.Sets.CPUs, Mems: c.Sets.Mems})
	p.noteSets(c.Pod, updated) // since no hook may have told of it
	p.Grants.Corrected(c)
	p.Changed() // the update has written the leaf, which may need the pool again
	return nil
}

// checkMemory spares a cgroup whose limit someone has raised above the stored one, which an update applies again.
func (p *Pinner) checkMemory(leaf cgroup.Group, stored int64) error {
	var terms *cgroup.Shrink
	if p.Grants.ViewOf("").Rules.Release { // a release cannot wait for the container to end
		terms = &cgroup.Shrink{}
	}
	err := leaf.CheckMemoryLimit(stored, terms)
	if errors.As(err, new(cgroup.InUseError)) {
		return errors.New("an update would apply a stored memory limit that is below its usage")
	}
	return err
}
