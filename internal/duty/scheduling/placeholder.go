package scheduling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	resourcehelpers "k8s.io/component-helpers/resource"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

const (
	// startMilli is the size that the chart gives the placeholder, and idleMilli what it has once it runs and withholds nothing.
	startMilli = 200
	idleMilli  = 10
	// longestTaint bounds the wait for a placeholder, so that an autoscaler does not give the node up.
	longestTaint = 10 * time.Minute
	// kubeletPeriod is how soon an edit of the kubelet's files is noticed while CPUs are withheld.
	kubeletPeriod = 2 * time.Second
)

var errInfeasible = errors.New("the kubelet finds the resize infeasible")

// withholding is what the placeholder does.
type withholding struct {
	// milli is the size that the scheduler counts. refusal is why it cannot change.
	milli   int64
	refusal error
	// awaited is true while it lacks a size that it should have, and may yet get.
	awaited bool
	recheck time.Duration
}

// withhold gives each of the node's placeholders its size. There are two during their rollout.
func (d *Duty) withhold(ctx context.Context, s *settings.Snapshot, acts bool, excess excess, node *corev1.Node, pods []*corev1.Pod) (w withholding) {
	var placeholders, others []*corev1.Pod
	for _, pod := range pods {
		if d.isPlaceholder(pod) {
			placeholders = append(placeholders, pod)
		} else if !admission.Ended(pod) {
			others = append(others, pod)
		}
	}
	// An older kubelet would take the new size for its own at its next start, and kill a pod for it.
	if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err != nil || kubelet.LessThan(version.MajorMinor(1, 33)) {
		return w
	}
	size := int64(idleMilli)
	if acts && excess.milli > idleMilli && (d.HasPlaceholder || len(placeholders) > 0) {
		w.recheck = kubeletPeriod
		if next, static := nextKubelet(s, node); !static {
			size = max(notWhole(safeSize(excess, next, others)), idleMilli)
		}
	}
	for _, pod := range placeholders {
		if size == idleMilli && (pod.Status.Phase == corev1.PodPending || s.KubeletPinsCPUs()) && pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == startMilli {
			continue
		}
		now, refusal := d.resizer.resize(ctx, pod, size)
		if w.milli, w.refusal = max(w.milli, now), cmp.Or(w.refusal, refusal); now != size {
			w.recheck = kubeletPeriod
		}
	}
	if w.refusal != nil && !d.resizer.warned {
		d.Log.Warn("The placeholder cannot be resized, so the scheduler may hand out CPUs that pods cannot use", "err", w.refusal)
	}
	d.resizer.warned, w.awaited = w.refusal != nil, size > idleMilli && w.milli < size && w.refusal == nil
	return w
}

func (d *Duty) isPlaceholder(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.Namespace == d.Namespace && pod.Annotations[workload.PlaceholderAnnotation] == "true" && owner != nil && owner.Kind == "DaemonSet" &&
		pod.DeletionTimestamp == nil && !admission.Ended(pod)
}

// notWhole keeps a kubelet that is switched to the static policy from giving the placeholder CPUs of its own.
func notWhole(milli int64) int64 {
	if milli%1000 == 0 {
		return milli - 1
	}
	return milli
}

// nextKubelet returns the CPUs, in thousandths, that the kubelet would offer after a restart.
// A static one resizes no Guaranteed pod, so the placeholder must be small by then.
func nextKubelet(s *settings.Snapshot, node *corev1.Node) (allocatable int64, static bool) {
	online := int64(s.Machine.Online.Len()) * 1000
	if s.Kubelet == nil {
		return online - node.Status.Capacity.Cpu().MilliValue() + node.Status.Allocatable.Cpu().MilliValue(), false
	}
	next := s.Kubelet.Reread().Config
	amounts := next.Allocatable(corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(online)})
	return amounts.Cpu().MilliValue(), next.CPUManagerPolicy == "static"
}

// safeSize is the excess, cut to what a restarted kubelet would admit beside the others if it will offer less than now.
func safeSize(excess excess, next int64, others []*corev1.Pod) int64 {
	if next >= excess.allocatable {
		return excess.milli
	}
	for _, pod := range others {
		requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true})
		next -= requests.Cpu().MilliValue()
	}
	return min(excess.milli, next)
}

type resizer struct {
	api    *kube.Client
	pacer  kube.Pacer
	last   error
	warned bool
}

// resize returns the size that pod has for the scheduler, and an error if it will not take another.
func (r *resizer) resize(ctx context.Context, pod *corev1.Pod, milli int64) (int64, error) {
	container := pod.Spec.Containers[0]
	now := container.Resources.Requests.Cpu().MilliValue()
	if now == milli {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodResizePending && c.Reason == corev1.PodReasonInfeasible
		}) {
			return now, errInfeasible
		}
		return now, nil
	}
	// A kubelet rejects a new pod that does not fit, but only defers a resize.
	content := fmt.Sprint(pod.UID, milli)
	if !admission.Admitted(pod) || r.pacer.Wait(content) > 0 {
		return now, r.last
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"spec":{"containers":[{"name":%q,"resources":{"requests":{"cpu":%[2]q},"limits":{"cpu":%[2]q}}}]}}`, container.Name, milliCPUs(milli))
	_, err := r.api.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	r.pacer.Tried(content, err)
	if r.last = nil; apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		r.last = err
	}
	return now, r.last
}
