package scheduling

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kube"
)

const (
	// Many clients watch every Node, so after offerBurst writes they are offerGap apart.
	offerGap   = time.Second
	offerBurst = 20
	// markerName is a file among the device plugins. A kubelet that starts with none there zeroes every
	// extended resource, and then kills the pods that request one.
	markerName = "stowage-keeps-extended-resources"
)

// offerWriter keeps Resource on the Node. It does not share the status duty's writes, which wait to gather changes.
type offerWriter struct {
	node   *kube.NodeWatcher
	marker string
	budget *rate.Limiter
	pacer  kube.Pacer
	answer *corev1.Node
}

// offerPatch removes the key in place of a zero, which the kubelet would enforce on a pod that is already on its way.
func offerPatch(capacity int64) []byte {
	amount := "null"
	if capacity > 0 {
		amount = fmt.Sprintf(`"%d"`, capacity)
	}
	return fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:%[2]s},"allocatable":{%[1]q:%[2]s}}}`, Resource, amount)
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
	if w.answer != nil && kube.Behind(node, w.answer) {
		node = w.answer
	}
	var unmarked error
	if capacity > 0 {
		// Without the marker a kubelet restart would kill the pods that come, so none is invited.
		if unmarked = w.mark(); unmarked != nil {
			capacity = 0
		}
	}
	if !offers(node, capacity) {
		content := strconv.FormatInt(capacity, 10)
		if wait := w.pacer.Wait(content); wait > 0 {
			return wait, nil
		}
		if !w.budget.Allow() {
			return offerGap / 4, nil
		}
		limited, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		answer, err := w.node.Patch(limited, offerPatch(capacity), metav1.PatchOptions{FieldManager: "stowage"}, "status")
		if w.pacer.Tried(content, err); err != nil {
			return offerGap, err
		}
		w.answer = answer
		if unmarked != nil {
			return 0, unmarked
		}
	}
	if capacity == 0 {
		_ = os.Remove(w.marker) // one that stays does no harm
	}
	return 0, nil
}

func (w *offerWriter) mark() error {
	if _, err := os.Stat(w.marker); err == nil {
		return nil
	}
	return host.ReplaceFile(w.marker, nil)
}
