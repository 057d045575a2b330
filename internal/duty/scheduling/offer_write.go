package scheduling

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kube"
)

const (
	// Many clients watch every Node, so after offerBurst new amounts they are offerGap apart.
	offerGap   = time.Second
	offerBurst = 20
	// kubeletLag is the time that the kubelet gets to see a write.
	kubeletLag = 500 * time.Millisecond
	// markerName is a file among the device plugins. A kubelet that starts with none there zeroes every
	// extended resource, and then kills the pods that request one.
	markerName = "stowage-keeps-extended-resources"
)

// offerWriter keeps Resource on the Node.
type offerWriter struct {
	node   *kube.NodeWatcher
	marker string
	budget *rate.Limiter
	pacer  kube.Pacer
	// withdrawn is when the key was last taken out of allocatable.
	withdrawn time.Time
	// failing is true while the marker cannot be made, which is reported once.
	failing bool
}

// offerPatch removes the key in place of a zero, which the kubelet would enforce on a pod that is already on its way.
func offerPatch(capacity, allocatable int64) []byte {
	amount := func(n int64) string {
		if n == 0 {
			return "null"
		}
		return fmt.Sprintf(`"%d"`, n)
	}
	return fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:%[2]s},"allocatable":{%[1]q:%[3]s}}}`, Resource, amount(capacity), amount(allocatable))
}

func offers(node *corev1.Node, capacity int64) bool {
	return !slices.ContainsFunc([]corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable}, func(list corev1.ResourceList) bool {
		amount, present := list[Resource]
		return amount.Value() != capacity || present && capacity == 0
	})
}

// publish returns 0 once the Node has that capacity, and else the time until it should be called again.
func (w *offerWriter) publish(ctx context.Context, capacity int64) (time.Duration, error) {
	node, _ := w.node.Get()
	var unmarked error
	if capacity > 0 {
		// Without the marker a kubelet restart would kill the pods that come, so none is invited.
		err := w.mark()
		if err != nil {
			capacity = 0
		}
		if !w.failing {
			unmarked = err
		}
		w.failing = err != nil
	}
	if !offers(node, capacity) {
		wait, err := w.step(ctx, node, capacity)
		return wait, errors.Join(err, unmarked)
	}
	if capacity == 0 {
		_ = os.Remove(w.marker) // one that stays does no harm
	}
	return 0, unmarked
}

// step makes the next write towards capacity. A kubelet fails a pod that the scheduler has bound by another amount than the
// one that it sees. So between two amounts the key leaves allocatable for a moment: the scheduler then waits, and the kubelet ignores it.
func (w *offerWriter) step(ctx context.Context, node *corev1.Node, capacity int64) (time.Duration, error) {
	allocatable := capacity
	if now, present := node.Status.Allocatable[Resource]; present && now.Value() != capacity {
		allocatable = 0
	}
	patch := offerPatch(capacity, allocatable)
	if wait := w.pacer.Wait(string(patch)); wait > 0 {
		return wait, nil
	}
	if wait := time.Until(w.withdrawn.Add(kubeletLag)); allocatable > 0 && (wait > 0 || !w.budget.Allow()) {
		return max(wait, offerGap/10), nil
	}
	err := patchStatus(ctx, w.node, patch)
	if w.pacer.Tried(string(patch), err); err != nil {
		return offerGap, err
	}
	if allocatable == 0 {
		w.withdrawn = time.Now()
	}
	return passPause, nil
}

func (w *offerWriter) mark() error {
	if _, err := os.Stat(w.marker); err == nil {
		return nil
	}
	return host.ReplaceFile(w.marker, nil)
}
