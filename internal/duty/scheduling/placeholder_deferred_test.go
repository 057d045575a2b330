package scheduling

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet"
)

// newOlderNode has no allocatable policy, and a placeholder that has just started.
func newOlderNode(t *testing.T, usable int64) *heldNode {
	h := newHeldNode(t, usable, startMilli, "{}")
	h.HasAllocatablePolicy = false
	return h
}

// deletePlaceholder returns the successor, which is not bound yet.
func (h *heldNode) deletePlaceholder() *corev1.Pod {
	h.old, h.pod = h.pod, nil
	h.old.Name, h.old.UID, h.old.DeletionTimestamp = "old", "old", new(metav1.Now())
	return newOlderNode(h.t, h.usable).pod
}

func TestThePlaceholderIsLargeOnlyWhileItsResizeIsDeferred(t *testing.T) {
	h := newOlderNode(t, 14000)
	h.pod.Status.Phase = corev1.PodPending
	h.expect("before it runs")
	h.pod.Status.Phase = corev1.PodRunning
	h.expect("once it does", "label stowage-kept")
	h.expect("with the label", "resize 1999")
	h.expect("at rest")
	h.usable = 16000
	h.expect("without a reservation", "resize 10")
	h.expect("once it is small", "label ")
	h.expect("at rest again")
}

func TestADeletedPlaceholderStaysUntilItsSuccessorHasItsSize(t *testing.T) {
	h := newOlderNode(t, 14000)
	h.expect("at first", "label stowage-kept")
	h.expect("then", "resize 1999")
	successor := h.deletePlaceholder()
	h.expect("with room for a successor")
	h.others = []*corev1.Pod{started(pinned("a", "13900m", false))}
	h.expect("without", "old resize 1900")
	h.others[0] = started(pinned("a", "15", false))
	h.expect("on an oversold node", "old resize 1799")
	h.pod = successor
	h.expect("beside a small one", "label stowage-kept", "old resize 1999")
	h.expect("while that grows", "resize 1999")
	h.expect("once it has", "old resize 10")
	h.expect("at last", "old label ")
}

func TestADeletedPlaceholderWithholdsOnAnUnwantedNode(t *testing.T) {
	h := newOlderNode(t, 7000)
	h.scaleDown.emptySince = time.Now().Add(-emptyTime)
	h.scaleDown.nodeGroups = func(context.Context) ([]kube.NodeGroup, error) { return []kube.NodeGroup{{ID: "a", Size: 1}}, nil }
	h.expect("at first", "label stowage-kept")
	h.expect("then", "resize 8999")
	h.expect("with its size", "graceful eviction")
	h.pod = h.deletePlaceholder()
	h.expect("beside its successor", "resize 10")
	h.expect("at rest")
	h.old.DeletionTimestamp.Time = time.Now().Add(-longestKept)
	h.expect("before the policy lets it go", "label stowage-kept")
	h.expect("then", "resize 8999")
	h.expect("once the successor has its size", "old resize 10")
}

func TestAPlaceholderWhoseFailureIsHiddenIsReplaced(t *testing.T) {
	h := newOlderNode(t, 14000)
	later := func(when string, want ...string) {
		t.Helper()
		h.expect(when + ", at first")
		for uid := range h.rejectedSince {
			h.rejectedSince[uid] = time.Now().Add(-rejectionTime)
		}
		h.expect(when, want...)
	}
	h.expect("at first", "label stowage-kept")
	h.expect("then", "resize 1999")
	later("while it runs")
	h.runs = func(string) bool { return false }
	later("without a container", "graceful eviction")

	h = newOlderNode(t, 16000)
	h.pod.Status, h.lastOutage = corev1.PodStatus{Phase: corev1.PodPending}, time.Now()
	later("while the pod may be out of date")
	h.lastOutage, h.rejectedSince = time.Time{}, nil
	later("never admitted", "eviction")
}

func TestADeferredPlaceholderShrinksOnlyBehindAllocatable(t *testing.T) {
	grown := func() *heldNode {
		h := newOlderNode(t, 14000)
		h.settings.Mode = config.Enforce
		h.expect("at first", "label stowage-kept")
		h.expect("then", "resize 1999")
		return h
	}
	h := grown()
	h.node.Status.Allocatable, h.lastOutage = corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(15000)}, time.Now()
	h.expect("while the scheduler may have an old Node")
	h.lastOutage = h.lastOutage.Add(-watchBackoff)
	h.expect("afterwards", "resize 999")
	h.usable, h.lastOutage, h.settings.Mode = 15000, time.Now(), config.Release
	h.expect("at a release", "resize 10")

	h = grown()
	h.settings.Kubelet = &kubelet.Kubelet{}
	h.settings.Kubelet.Config.CPUManagerPolicy = "static"
	h.expect("before a static kubelet has reported")
	h.runs = func(string) bool { return false }
	h.expect("once it has rejected the pod", "resize 10")
}

func TestAnAgentThatLeavesLetsItsPlaceholderGo(t *testing.T) {
	for deletedFor, want := range map[time.Duration][]string{-1: {"label stowage-unattended"}, 0: {"label stowage-unattended"}, jointDeletion: nil} {
		h := newOlderNode(t, 14000)
		h.expect("at first", "label stowage-kept")
		h.expect("then", "resize 1999")
		if deletedFor >= 0 {
			h.pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-deletedFor)))
		}
		own := pinned("agent", "10m", false)
		own.Namespace, own.Name, own.DeletionTimestamp = "default", "agent", new(metav1.Now())
		h.others = []*corev1.Pod{own}
		h.expect("when a namesake goes")
		own.Namespace = "stowage"
		h.expect("when its own pod does", want...)
		h.others = nil
		h.expect("once that is gone")
	}
}
