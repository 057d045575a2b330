package scheduling

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/placeholder"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

const (
	// idleMilli is the placeholder's size once it runs and withholds nothing.
	idleMilli = 10
	// longestTaint bounds the wait for a placeholder, so that an autoscaler does not give the node up.
	longestTaint = 10 * time.Minute
)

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
	d.assumed.Store(nil)
	var placeholders, others []*corev1.Pod
	for _, pod := range pods {
		switch {
		case admission.Ended(pod):
		case !d.isPlaceholder(pod):
			others = append(others, pod)
		case pod.DeletionTimestamp == nil:
			placeholders = append(placeholders, pod)
		}
	}
	// An older kubelet would take the new size for its own at its next start, and kill a pod for it.
	if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err != nil || kubelet.LessThan(version.MajorMinor(1, 33)) {
		return w
	}
	size := int64(idleMilli)
	if acts && excess.milli > idleMilli && (d.HasPlaceholder || len(placeholders) > 0) {
		var yielding time.Duration
		size, yielding = d.limitForReplacement(d.limitForRestart(excess.milli, s, node, others), node, others)
		size = max(notWhole(d.scaleDown.limit(ctx, size, node, others)), idleMilli)
		w.recheck = notify.Sooner(yielding, d.scaleDown.recheck())
	}
	// A restart lasts until the next kubelet is known and can list its pods, and the placeholder is out of its way.
	ended := d.endedKubelet.Load()
	restarted := ended != s.Kubelet && d.Pods.Live()
	for _, pod := range placeholders {
		charge := admission.Charge(pod)
		if milli := charge.Cpu().MilliValue(); milli > placeholder.StartMilli && (ended != nil || s.KubeletPinsCPUs()) {
			// No kubelet will shrink it, and the next admits it at the size that the last one gave it.
			if w.recheck = placeholder.RestartPeriod; milli > size {
				err := d.resizer.replace(ctx, pod, ended != nil)
				w.milli, w.refusal = max(w.milli, milli), cmp.Or(w.refusal, lasting(err))
				restarted = restarted && (err == nil || w.refusal != nil)
				continue
			}
		}
		if size == idleMilli && (pod.Status.Phase == corev1.PodPending || s.KubeletPinsCPUs()) && pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == placeholder.StartMilli {
			continue
		}
		now, refusal := d.resizer.resize(ctx, pod, size)
		if w.milli, w.refusal = max(w.milli, now), cmp.Or(w.refusal, refusal); now != size {
			w.recheck = notify.Sooner(w.recheck, kubeletPeriod)
		}
	}
	if restarted {
		d.endedKubelet.CompareAndSwap(ended, nil)
	}
	if w.refusal != nil && !d.resizer.warned {
		d.Log.Warn("The placeholder cannot be resized, so the scheduler may hand out CPUs that pods cannot use", "err", w.refusal)
	}
	d.resizer.warned, w.awaited = w.refusal != nil, size > idleMilli && w.milli < size && w.refusal == nil
	if w.awaited { // the taint's time may run out
		w.recheck = notify.Sooner(w.recheck, kubeletPeriod)
	}
	return w
}

func (d *Duty) isPlaceholder(pod *corev1.Pod) bool {
	return pod.Namespace == d.Namespace && pod.Annotations[workload.PlaceholderAnnotation] == "true" && ofDaemonSet(pod)
}

// notWhole keeps a kubelet that is switched to the static policy from giving the placeholder CPUs of its own.
func notWhole(milli int64) int64 {
	if milli%1000 == 0 {
		return milli - 1
	}
	return milli
}
