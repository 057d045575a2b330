package limits

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
)

// ConditionType is the pod condition that says whether the kernel holds what a generation asks for.
const ConditionType corev1.PodConditionType = "stowage.dev/ResourcesApplied"

// Its reasons, beside the kinds of finding and of the grant manager's problems.
const (
	reasonVerified       = "Verified"
	reasonNotStarted     = "ContainerNotStarted"
	reasonRuntimeDiffers = "RuntimeDiffers"
	reasonCpusetDiffers  = "CpusetDiffers"
	reasonUnreadable     = "CgroupUnreadable"
)

type outcome struct {
	status          corev1.ConditionStatus
	reason, message string
}

// evaluate returns false while there is nothing new to say. sure is false while a difference is in doubt.
func (v *podCheck) evaluate(found comparison, sure bool) (outcome, bool) {
	for _, c := range v.pod.Containers {
		if p := c.Problem; p != nil && v.grantMode == config.Enforce && (p.Kind == grants.Shortfall || v.refused(c)) {
			return outcome{corev1.ConditionFalse, string(p.Kind), subject(c.Name) + ": " + p.Message}, v.stage() != unaccepted
		}
	}
	for _, f := range v.findings {
		if f.Kind == Drift || f.Kind == ShrinkBlocked {
			return outcome{corev1.ConditionFalse, string(f.Kind), f.String()}, v.stage() != unaccepted
		}
	}
	if v.stage() != settled || !sure || v.again {
		return outcome{}, false
	}
	doubt := v.doubtOf(found)
	if doubt == nil {
		v.verified = v.asked.spec.Generation
		return outcome{corev1.ConditionTrue, reasonVerified, "The cgroups hold the CPUs, quota, weight and memory limit that were granted"}, true
	}
	if v.isVerified() || !v.graceIsOver() {
		return outcome{}, false
	}
	if found.doubt != nil {
		v.addFinding(Unchecked, doubt.container, "", doubt.message)
	}
	status := corev1.ConditionFalse
	if doubt.reason == reasonUnreadable {
		status = corev1.ConditionUnknown
	}
	return outcome{status, doubt.reason, subject(doubt.container) + ": " + doubt.message}, true
}

// refused ignores the refusal of a resize that was taken back, which the grant manager keeps for a while.
func (v *podCheck) refused(c grants.Container) bool {
	asked, _ := v.asked.container(c.Name)
	return c.Problem.Kind == grants.ResizeRefused && v.stage() == applying && !asked.agrees(c.Resources)
}

func (v *podCheck) doubtOf(found comparison) *doubt {
	switch {
	case found.doubt != nil:
		return found.doubt
	case found.waiting != "":
		return &doubt{reasonNotStarted, found.waiting, "it has not started at this size yet"}
	case v.isVerified() || v.grantMode != config.Enforce || v.rules.KubeletPinsCPUs || !v.pod.MayPin():
		return nil
	}
	for _, c := range v.pod.Containers {
		if c.State != workload.Running {
			continue
		}
		dir, _ := v.leaf(c.ID)
		have, err := dir.Set(cgroup.EffectiveCPUs)
		switch granted := c.Grant.CPUs; {
		case err != nil:
			return &doubt{reasonUnreadable, c.Name, err.Error()}
		case granted.IsEmpty() && !have.IsSubsetOf(v.pool):
			return &doubt{reasonCpusetDiffers, c.Name, fmt.Sprintf("it runs on CPUs %s, not in the shared pool", have)}
		case !granted.IsEmpty() && (!have.Equal(granted) || have.Len() != c.Resources.WholeCPUs()):
			return &doubt{reasonCpusetDiffers, c.Name, fmt.Sprintf("it runs on CPUs %s, and should have %d of its own", have, c.Resources.WholeCPUs())}
		}
		if granted := c.Grant.Mems; !granted.IsEmpty() {
			if have, err := dir.Set(cgroup.EffectiveMems); err != nil || !have.Equal(granted) {
				return &doubt{reasonCpusetDiffers, c.Name, fmt.Sprintf("its memory is on NUMA nodes %s, not %s", have, granted)}
			}
		}
	}
	return nil
}

func inProgress(spec *corev1.Pod) bool { return conditionOf(spec, corev1.PodResizeInProgress) != nil }

// showsResize reads what the cache keeps, and the managed fields of a pod that is fresh from the API server.
func showsResize(spec *corev1.Pod) bool {
	return inProgress(spec) || conditionOf(spec, corev1.PodResizePending) != nil || conditionOf(spec, ConditionType) != nil ||
		slices.ContainsFunc(spec.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "resize" })
}

// carriesCondition asks the API server once about a generation whose cause the agent did not see.
func (v *podCheck) carriesCondition(ctx context.Context) bool {
	if spec := v.asked.spec; !v.marked && spec.Generation > 1 && v.searched != spec.Generation {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		if whole, err := v.API.GetPod(ctx, spec.Namespace, spec.Name); err == nil {
			v.searched, v.marked = spec.Generation, whole.UID == spec.UID && showsResize(whole)
		}
	}
	return v.marked
}

// publish does not write for a new message alone, since messages hold figures that change.
func (v *podCheck) publish(ctx context.Context, outcome outcome) {
	if !v.carriesCondition(ctx) {
		return
	}
	next := corev1.PodCondition{
		Type: ConditionType, Status: outcome.status, Reason: outcome.reason, Message: outcome.message, ObservedGeneration: v.asked.spec.Generation,
	}
	was := conditionOf(v.asked.spec, ConditionType)
	// An API server before 1.34 drops the generation, so there a new one alone is no reason to write.
	if was != nil && was.Status == next.Status && was.Reason == next.Reason && (was.ObservedGeneration == next.ObservedGeneration || was.ObservedGeneration == 0) {
		return
	}
	if next.LastTransitionTime = metav1.Now(); was != nil && was.Status == next.Status {
		next.LastTransitionTime = was.LastTransitionTime
	}
	if entry, err := json.Marshal(next); err == nil {
		v.patch(ctx, fmt.Sprint(next.Reason, next.ObservedGeneration), string(entry))
	}
}

// conditionPatch names the UID, so that it fails on a successor of the same name.
func conditionPatch(pod *corev1.Pod, entry string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[%s]}}`, pod.UID, entry)
}

func (v *podCheck) patch(ctx context.Context, gist, entry string) {
	if v.again = true; v.pacer.Wait(gist) == 0 {
		ctx, cancel := context.WithTimeout(ctx, apiTimeout)
		defer cancel()
		spec := v.asked.spec
		v.patchErr = v.API.PatchPodStatus(ctx, spec.Namespace, spec.Name, conditionPatch(spec, entry))
		v.pacer.Tried(gist, v.patchErr)
	}
	if v.patchErr != nil {
		v.addFinding(Unpublished, "", "", "could not write the condition "+string(ConditionType)+": "+v.patchErr.Error())
	}
}
