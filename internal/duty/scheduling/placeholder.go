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
	// kubeletPeriod is the pause between two looks at what the kubelet has yet to do, or at its files.
	kubeletPeriod = 2 * time.Second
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

// sizing is a placeholder's size and the allocatable CPU that goes with it, in thousandths.
type sizing struct{ size, allocatable int64 }

// withhold gives each of the node's placeholders its size. There are two during their rollout. usable is in thousandths.
func (d *Duty) withhold(ctx context.Context, s *settings.Snapshot, acts bool, usable int64, node *corev1.Node, pods []*corev1.Pod) (w withholding) {
	d.assumed.Store(nil)
	var placeholders, others []*corev1.Pod
	for _, pod := range pods {
		switch {
		case admission.Ended(pod):
		case d.isPlaceholder(pod):
			placeholders = append(placeholders, pod)
		default:
			others = append(others, pod)
		}
	}
	// An older kubelet would take the new size for its own at its next start, and kill a pod for it.
	if kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err != nil || kubelet.LessThan(version.MajorMinor(1, 33)) {
		return w
	}
	want := sizing{idleMilli, admission.KubeletCPU(node)}
	needed := acts && want.allocatable-usable > idleMilli && (d.HasPlaceholder || len(placeholders) > 0)
	if needed {
		want, w.recheck = d.sizeToWithhold(ctx, s, usable, node, others)
	}
	var size int64
	vacant, wait := d.vacancyLasts(needed && d.HasAllocatablePolicy && isVacant(placeholders))
	if w.recheck = notify.Sooner(w.recheck, wait); vacant {
		wait = d.lowerForVacancy(ctx, usable, node, placeholders, others)
	} else {
		size, wait = d.moveAllocatable(ctx, s, node, want, usable, placeholders)
	}
	w.recheck = notify.Sooner(w.recheck, wait)

	// A restart lasts until the next kubelet is known and can list its pods, and the placeholder is out of its way.
	ended := d.endedKubelet.Load()
	restarted := ended != s.Kubelet && d.Pods.Live()
	for _, pod := range placeholders {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if size == 0 {
			w.milli = max(w.milli, sizeOf(pod))
			continue
		}
		// A node that is requested beyond its allocatable defers even a shrink.
		reason, current := resizePending(pod)
		deferred := sizeOf(pod) == size && current && reason == corev1.PodReasonDeferred
		if milli := chargeOf(pod); milli > placeholder.StartMilli && (ended != nil || s.KubeletPinsCPUs() || deferred) {
			if ended != nil {
				w.recheck = placeholder.RestartPeriod
			}
			// No kubelet will shrink it, and the next admits it at the size that the last one gave it.
			if milli > size {
				err := d.resizer.replace(ctx, pod, ended != nil)
				w.milli, w.refusal, w.recheck = max(w.milli, milli), cmp.Or(w.refusal, lasting(err)), notify.Sooner(w.recheck, kubeletPeriod)
				restarted = restarted && (err == nil || w.refusal != nil)
				continue
			}
		}
		if size == idleMilli && (pod.Status.Phase == corev1.PodPending || s.KubeletPinsCPUs()) && sizeOf(pod) == placeholder.StartMilli {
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
	d.resizer.warned, w.awaited = w.refusal != nil, want.size > idleMilli && w.milli < want.size && w.refusal == nil
	if w.awaited { // the taint's time may run out
		w.recheck = notify.Sooner(w.recheck, kubeletPeriod)
	}
	return w
}

// sizeToWithhold also returns the time after which it may answer otherwise for the same pods, or 0.
func (d *Duty) sizeToWithhold(ctx context.Context, s *settings.Snapshot, usable int64, node *corev1.Node, others []*corev1.Pod) (want sizing, recheck time.Duration) {
	kubelets := admission.KubeletCPU(node)
	want = sizing{kubelets - usable, kubelets}
	if d.HasAllocatablePolicy {
		if now := node.Status.Allocatable.Cpu().MilliValue(); d.scaleDown.isBlocked(ctx, node, want, usable, others) {
			want.allocatable = usable
		} else if now < kubelets && arriving(others) {
			want.allocatable, recheck = max(now, usable), arrivalTime
		}
		want.size = want.allocatable - usable
	} else if want.size = d.limitForRestart(want.size, s, node, others); d.scaleDown.isBlocked(ctx, node, want, kubelets, others) {
		want.size = belowHalf(kubelets, others)
	}
	size, yielding := d.limitForReplacement(want, others)
	want.size = max(notWhole(size), idleMilli)
	return want, notify.Sooner(recheck, notify.Sooner(yielding, d.scaleDown.recheck()))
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
