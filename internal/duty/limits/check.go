package limits

import (
	"context"
	"slices"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
)

const (
	// applyGrace is how long a new generation may be missing from the kernel once the kubelet calls it done.
	applyGrace = 5 * time.Second
	apiTimeout = 10 * time.Second
)

// podCheck is one check of one pod.
type podCheck struct {
	*Keeper
	*podState
	passInputs
	writer *cgroup.Writer
	rules  grants.Rules
	pool   cpuset.Set
	// earlier are the findings of the look before.
	earlier []Finding
}

func (v *podCheck) stage() stage {
	if !v.live {
		return unknown
	}
	return v.asked.stage
}

func (v *podCheck) run(ctx context.Context, newPeriod bool) {
	v.earlier, v.findings, v.again = v.findings, nil, false
	// Between an update's hook and its end, the runtime writes the files. One that fails
	// ends without a sign, and may leave the container on CPUs that return to the pool.
	if v.pod.Resizing {
		v.again = true
		return
	}
	if !v.settings.Check && !v.pod.MayPin() {
		return
	}
	found := v.compare()
	if newPeriod {
		v.ageStreaks(found.differences)
	}
	sure := v.resolve(ctx, found)
	if !v.settings.Check || v.stage() == unknown {
		return
	}
	if v.stage() == applying {
		v.shrink(ctx)
	}
	if outcome, ok := v.evaluate(found, sure); ok && v.settings.Mode != config.Observe {
		v.publish(ctx, outcome)
	}
}

// resolve acts on the differences, and reports whether none of them is still in doubt.
func (v *podCheck) resolve(ctx context.Context, found comparison) (sure bool) {
	var doubtful []difference
	for _, d := range found.differences {
		switch {
		case d.kind != QuotaLifted:
			doubtful = append(doubtful, d)
		case v.rules.WindDown && !v.grantsAreCurrent(): // once that is over, nothing would put the quota back
			v.again = true
		default:
			v.setQuota(ctx, d)
		}
	}
	if len(doubtful) == 0 {
		return true
	}
	confirmed := v.confirm(ctx, doubtful)
	// Memory goes first, since systemd is told nothing while that limit is too high.
	slices.SortStableFunc(confirmed, func(a, b difference) int { return a.rank() - b.rank() })
	for _, d := range confirmed {
		switch {
		case d.kind != Drift:
			v.setQuota(ctx, d)
		case v.isLeftover(d):
			v.complete(ctx, d)
		default:
			v.repair(ctx, d)
		}
	}
	if len(confirmed) < len(doubtful) {
		v.again = true
	}
	return len(confirmed) == len(doubtful)
}

// confirm returns the differences that no resize explains. The kubelet writes only after the
// API server has, so a spec that is still current after the files were read was current then.
func (v *podCheck) confirm(ctx context.Context, seen []difference) []difference {
	if !slices.ContainsFunc(seen, v.isNews) {
		return seen
	}
	if slices.ContainsFunc(seen, difference.restsOnSpec) {
		early := slices.ContainsFunc(seen, func(d difference) bool { return d.kind == Drift }) && !v.isVerified() && !v.graceIsOver()
		if early || !v.specIsCurrent(ctx) {
			seen = slices.DeleteFunc(slices.Clone(seen), difference.restsOnSpec)
		}
	}
	if len(seen) == 0 || !v.grantsAreCurrent() {
		return nil
	}
	return slices.DeleteFunc(v.compare().differences, func(d difference) bool {
		return !slices.ContainsFunc(seen, func(s difference) bool { return s.path() == d.path() && s.kind == d.kind })
	})
}

// grantsAreCurrent reports whether the grant manager still has the pod as this pass found it.
func (v *podCheck) grantsAreCurrent() bool {
	view := v.Grants.ViewOf(v.pod.UID).InForce()
	return len(view.Pods) == 1 && !view.Pods[0].Resizing && slices.EqualFunc(view.Pods[0].Containers, v.pod.Containers, sameContainer)
}

// isNews is false for a difference that was reported and will be left again.
func (v *podCheck) isNews(d difference) bool {
	if !v.wasReported(d.kind, d.container, d.want.File) {
		return true
	}
	if d.kind == Drift {
		return v.whyNotRepair(d) == nil
	}
	return v.grantMode == config.Enforce
}

func (v *podCheck) specIsCurrent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	spec := v.asked.spec
	now, err := v.API.GetPod(ctx, spec.Namespace, spec.Name)
	return err == nil && now.UID == spec.UID && now.Generation == spec.Generation && stageOf(now) == settled
}

func (v *podCheck) isVerified() bool { return v.verified != 0 && v.verified == v.asked.spec.Generation }

// graceIsOver starts the wait at its first call for a generation.
func (v *podCheck) graceIsOver() bool {
	if v.doubted.IsZero() {
		v.doubted = time.Now()
	}
	over := time.Since(v.doubted) >= applyGrace
	v.again = v.again || !over
	return over
}

// leaf returns the cgroup of a container, if its processes are in one on this host.
// A sandboxed runtime may make an empty one, whose limits mean nothing.
func (v *podCheck) leaf(id string) (cgroup.Group, bool) {
	if dir, ok := v.leaves[id]; ok {
		return dir, true
	}
	dir, ok := v.writer.Tree().LeafGroup(v.pod.Pod, id)
	if !ok || !dir.Populated() {
		return v.writer.Tree().Group(""), false
	}
	if v.leaves == nil {
		v.leaves = map[string]cgroup.Group{}
	}
	v.leaves[id] = dir
	return dir, true
}

// write puts the right value into d's file, and into systemd's record.
func (v *podCheck) write(ctx context.Context, d difference) error {
	return v.writer.Set(ctx, d.dir, d.want, cgroup.Unit{MemoryLimit: d.group.want.MemoryLimit, Skip: d.skipRuntimeUpdate})
}
