package scheduling

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/settings"
)

// Without the allocatable policy, the placeholder must be out of the way before a kubelet starts with less to offer.
// With it, that is so only for a kubelet that ends between the fall of allocatable and the placeholder's shrink.

// watchKubelet starts a pass at the moment that a kubelet ends.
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

func (d *Duty) kubeletRestarts(s *settings.Snapshot) bool {
	return s.Kubelet != nil && d.endedKubelet.Load() == s.Kubelet
}

// nextKubelet is what the kubelet's files say of its next start.
type nextKubelet struct {
	static bool
	// milli is its allocatable CPU.
	milli int64
}

// readNextKubelet needs a snapshot with a kubelet.
func (d *Duty) readNextKubelet(s *settings.Snapshot) nextKubelet {
	k := s.Kubelet.Reread()
	if d.kubeletRestarts(s) {
		if started, err := kubelet.Live(d.Root); err == nil { // which shows the flags that a script adds
			k = started
		}
	}
	amounts := k.Config.Allocatable(corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(int64(s.Machine.Online.Len()) * 1000)})
	return nextKubelet{k.Config.CPUManagerPolicy == "static", amounts.Cpu().MilliValue()}
}

// watchKubeletFiles starts a pass when they no longer say what the last one assumed.
func (d *Duty) watchKubeletFiles(ctx context.Context) error {
	for notify.Sleep(ctx, kubeletPeriod) {
		if s, _ := d.Settings(); s.Kubelet != nil {
			if assumed := d.assumed.Load(); assumed != nil && *assumed != d.readNextKubelet(s) {
				d.nodeChanged.Fire()
			}
		}
	}
	return nil
}

// limitForRestart cuts size to what a restarted kubelet would admit beside the others, if it will offer less than now.
func (d *Duty) limitForRestart(size int64, s *settings.Snapshot, node *corev1.Node, others []*corev1.Pod) int64 {
	now := node.Status.Allocatable.Cpu().MilliValue()
	next := nextKubelet{milli: int64(s.Machine.Online.Len())*1000 - node.Status.Capacity.Cpu().MilliValue() + now}
	if s.Kubelet != nil {
		next = d.readNextKubelet(s)
		d.assumed.Store(&next)
	}
	switch {
	case next.static: // it resizes no Guaranteed pod, so the placeholder must be small by then
		return 0
	case next.milli >= now:
		return size
	}
	return min(size, next.milli-requestedCPU(others))
}
