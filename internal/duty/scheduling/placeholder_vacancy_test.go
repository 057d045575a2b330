package scheduling

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// expectLater runs a pass that starts the wait for a successor, and one after that wait.
func (h *heldNode) expectLater(when string, want ...string) {
	h.t.Helper()
	h.expect(when + ", at first")
	if !h.vacantSince.IsZero() {
		h.vacantSince = h.vacantSince.Add(-successorTime)
	}
	h.expect(when, want...)
}

func TestAllocatableTakesOverFromADeletedPlaceholder(t *testing.T) {
	h := newHeldNode(t, 14000, 1999, `{"metadata":{"annotations":{"stowage.dev/withheld-cpu":"1999m"}}}`)
	h.others = []*corev1.Pod{started(pinned("a", "14", false))}
	h.pod.DeletionTimestamp = new(metav1.Now())
	h.expectLater("before the kubelet stops it")
	h.pod.Status.ObservedGeneration = h.pod.Generation
	h.others = append(h.others, pinned("late", "0", false))
	h.expectLater("while a pod awaits admission")
	started(h.others[1])
	h.failNode = true
	h.expect("when the write fails", "failure")
	h.failNode, h.allocatable = false, allocatableWriter{node: h.Node}
	h.expect("once it can write", "node 14200m,0,16")
	h.allocatable.written = time.Time{}
	h.expect("once the scheduler has seen that", "eviction")

	h.pod = nil
	h.expect("without a placeholder")
	h.others = append(h.others, pinned("quick", "200m", false))
	h.expect("when another pod has taken the room")
	h.others = append(h.others, pinned("raced", "1", false))
	h.expect("when a pod was bound by the old amount", "node 15200m,0,16")
	h.others = h.others[:1]
	h.expect("when those have left", "node 14200m,0,16")
	h.usable = 15000
	h.expect("with a smaller reservation", "node 15,0,16")
	h.usable = 16000
	h.expect("with none", "node 16,,")
}

func TestAllocatableStaysWhereNoVacancyIsCertain(t *testing.T) {
	for name, change := range map[string]func(*heldNode){
		"the pods may be out of date": func(h *heldNode) { h.lastOutage = time.Now().Add(time.Hour) },
		"there is no policy":          func(h *heldNode) { h.HasAllocatablePolicy = false },
	} {
		h := newHeldNode(t, 14000, 200, "{}")
		h.pod = nil
		change(h)
		h.expectLater(name)
	}
}
