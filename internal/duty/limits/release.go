package limits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/workload"
)

// RestoreQuotas puts back every quota that is lifted without a grant, once the grant manager makes none. It returns nil when it
// finds none to put back. Unlike Pass it needs no API server, and any goroutine may call it.
func (k *Keeper) RestoreQuotas(ctx context.Context) error {
	writer, err := k.Cgroups()
	if err != nil {
		return err
	}
	view := k.Grants.View().InForce()
	var errs []error
	for _, pod := range view.Pods {
		if !pod.MayPin() {
			continue
		}
		// The pod states belong to Pass.
		v := podCheck{
			Keeper: k, podState: &podState{pod: pod, asked: askedOf(k.Cache.Get(pod.UID)), dir: writer.Tree().PodGroup(pod.Pod)},
			passInputs: passInputs{settings: Settings{Mode: config.Release}, grantMode: config.Enforce}, writer: writer, rules: view.Rules,
		}
		lifted := slices.DeleteFunc(v.liftedQuotas(), func(d difference) bool { return d.kind != QuotaRestored })
		if len(lifted) == 0 {
			continue
		}
		if !pod.Resizing { // during which the runtime writes the files
			for _, d := range lifted {
				v.setQuota(ctx, d)
			}
		}
		errs = append(errs, fmt.Errorf("the CPU quota of %s is not back", pod.Pod))
		for _, f := range v.findings {
			errs = append(errs, errors.New(f.Message))
		}
	}
	return errors.Join(errs...)
}

func (v *podCheck) liftedQuotas() []difference {
	var found comparison
	var running cgroup.Bandwidth
	enforced := !v.rules.KubeletPinsCPUs // such a kubelet lifts quotas itself
	for i := range v.pod.Containers {
		c := &v.pod.Containers[i]
		running.Period = cmp.Or(running.Period, c.Resources.Period)
		enforced = enforced && (c.ID == "" || c.Resources.Quota > 0)
		if c.State == workload.Running {
			v.compareLeaf(&found, c, false)
			running.Quota += c.Resources.Quota
		}
	}
	if !enforced || running.Period == 0 || v.podClaim() != wasExclusive {
		return found.differences
	}
	if have, err := v.dir.Limits(); err == nil && !have.Limited() {
		want := cgroup.BandwidthOf(v.podLimit(have.Weight, running), running.Period)
		g := group{dir: v.dir, want: workload.Resources{MemoryLimit: have.Memory}}
		found.add(g, QuotaRestored, have.String(), v.quotaFor(want))
	}
	return found.differences
}

// podLimit returns the CPU limit of a Guaranteed pod, in thousandths. The spec may be missing or hold a
// deferred resize, and the containers do not show overhead or a larger init container. But the pod's
// weight is from the same figure, within 26 thousandths; where neither fits it, the highest that does is safe.
func (v *podCheck) podLimit(weight uint64, containers cgroup.Bandwidth) int64 {
	weightOf := func(milli int64) uint64 {
		return v.weight(group{dir: v.dir, want: workload.Resources{Shares: cgroup.SharesOf(milli)}})
	}
	sum := containers.Quota * 1000 / int64(containers.Period)
	for _, milli := range []int64{v.asked.pod.cpuLimit, sum} {
		if milli >= max(sum, 1) && weightOf(milli) == weight {
			return milli
		}
	}
	return max(sum, int64(sort.Search(cgroup.MaxShares, func(milli int) bool { return weightOf(int64(milli)) > weight })-1))
}

// Withdraw takes ConditionType off pods, and returns nil when it finds none that has it.
func (k *Keeper) Withdraw(ctx context.Context, pods []*corev1.Pod) (err error) {
	for _, pod := range pods {
		if conditionOf(pod, ConditionType) == nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, apiTimeout)
		failure := k.API.PatchPodStatus(limited, pod.Namespace, pod.Name, conditionPatch(pod, fmt.Sprintf(`{"$patch":"delete","type":%q}`, ConditionType)))
		cancel()
		if failure != nil && !apierrors.IsNotFound(failure) {
			return fmt.Errorf("remove the condition %s from %s/%s: %w", ConditionType, pod.Namespace, pod.Name, failure)
		}
		err = fmt.Errorf("pods have the condition %s", ConditionType)
	}
	return err
}
