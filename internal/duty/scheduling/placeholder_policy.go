package scheduling

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
)

// restartPeriod is the pause between two tries while a kubelet restarts. It is well
// within the second that a new one waits before it lists its pods.
const restartPeriod = 250 * time.Millisecond

// withholdUnderPolicy lets the kubelet count the placeholder, since the allocatable policy makes up for that.
func (d *Duty) withholdUnderPolicy(ctx context.Context, t task, w *withholding) {
	want := d.sizingUnderPolicy(ctx, t, w)
	w.wanted = want.size
	var size int64
	vacant, wait := d.vacancyLasts(t.needed && isVacant(t.placeholders))
	if w.recheckIn(wait); vacant {
		wait = d.lowerForVacancy(ctx, t)
	} else {
		size, wait = d.moveAllocatable(ctx, t, want)
	}
	w.recheckIn(wait)

	// A restart lasts until the next kubelet is known and can list its pods, and the placeholder is out of its way.
	ended := d.endedKubelet.Load()
	restarted := ended != t.settings.Kubelet && d.Pods.Live()
	for _, pod := range t.placeholders {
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
		if milli := chargeOf(pod); milli > startMilli && (ended != nil || t.settings.KubeletPinsCPUs() || deferred) {
			if ended != nil {
				w.recheckIn(restartPeriod)
			}
			// No kubelet will shrink it, and the next admits it at the size that the last one gave it.
			if milli > size {
				err := d.resizer.replace(ctx, pod, ended != nil)
				w.milli, w.refusal = max(w.milli, milli), cmp.Or(w.refusal, lasting(err))
				w.recheckIn(kubeletPeriod)
				restarted = restarted && (err == nil || w.refusal != nil)
				continue
			}
		}
		d.setSize(ctx, t, pod, size, w)
	}
	if restarted {
		d.endedKubelet.CompareAndSwap(ended, nil)
	}
}

func (d *Duty) sizingUnderPolicy(ctx context.Context, t task, w *withholding) sizing {
	allocatable := admission.KubeletCPU(t.node)
	if !t.needed {
		return sizing{idleMilli, allocatable}
	}
	if now := t.node.Status.Allocatable.Cpu().MilliValue(); d.scaleDown.isBlocked(ctx, t.node, sizing{allocatable - t.usable, allocatable}, t.usable, t.others) {
		allocatable = t.usable
	} else if now < allocatable && arriving(t.others) {
		allocatable = max(now, t.usable)
		w.recheckIn(arrivalTime)
	}
	return sizing{d.sizeFor(allocatable, t, w), allocatable}
}

// watchKubelet starts a pass at the moment that a kubelet ends, which may be between the fall of allocatable and the placeholder's shrink.
func (d *Duty) watchKubelet(ctx context.Context) error {
	for ctx.Err() == nil {
		s, next := d.Settings()
		if s.Kubelet != nil && kubelet.AwaitExit(ctx, s.Kubelet.PID) {
			d.endedKubelet.Store(s.Kubelet)
			d.nodeChanged.Fire()
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
	return nil
}
