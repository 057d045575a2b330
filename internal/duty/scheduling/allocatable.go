package scheduling

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet/admission"
)

// allocatable is the agent's part of the Node under the chart's allocatable policy. Amounts are in thousandths of a CPU.
type allocatable struct {
	milli int64
	// withheld is the amount of admission.WithheldAnnotation, or 0 if the policy may leave the Node alone.
	withheld int64
}

// annotations returns the two values, of which "" stands for none. kubelets is the kubelet's own amount.
func (a allocatable) annotations(kubelets int64) (withheld, own string) {
	if a.milli != kubelets {
		own = milliCPUs(kubelets).String()
	}
	if a.withheld > 0 || own != "" {
		withheld = milliCPUs(a.withheld).String()
	}
	return withheld, own
}

func (a allocatable) isOn(node *corev1.Node) bool {
	withheld, own := a.annotations(admission.KubeletCPU(node))
	return node.Status.Allocatable.Cpu().MilliValue() == a.milli &&
		node.Annotations[admission.WithheldAnnotation] == withheld && node.Annotations[admission.KubeletCPUAnnotation] == own
}

// patch applies only to this version of node, since the kubelet's amount may change.
func (a allocatable) patch(node *corev1.Node) []byte {
	withheld, own := a.annotations(admission.KubeletCPU(node))
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s,%q:%s}},"status":{"allocatable":{"cpu":%q}}}`,
		node.ResourceVersion, admission.WithheldAnnotation, quoteOrNull(withheld), admission.KubeletCPUAnnotation, quoteOrNull(own), milliCPUs(a.milli))
}

// quoteOrNull returns a value for a patch, in which null removes a key.
func quoteOrNull(value string) string {
	if value == "" {
		return "null"
	}
	return strconv.Quote(value)
}

type allocatableWriter struct {
	node    *kube.NodeWatcher
	log     *slog.Logger
	pacer   kube.Pacer
	written time.Time
}

// backsOff reports whether a failure keeps any write waiting.
func (w *allocatableWriter) backsOff() bool { return w.pacer.Wait("") > 0 }

// publish returns 0 once node has want, and else the time until it should be called again.
func (w *allocatableWriter) publish(ctx context.Context, node *corev1.Node, want allocatable) time.Duration {
	if want.isOn(node) {
		return 0
	}
	content := fmt.Sprint(want)
	if wait := w.pacer.Wait(content); wait > 0 {
		return wait
	}
	err := patchStatus(ctx, w.node, want.patch(node))
	if apierrors.IsConflict(err) { // the watch brings the newer Node
		return kubeletPeriod
	}
	if w.pacer.Tried(content, err); err == nil {
		w.written = time.Now()
		return 0
	}
	if ctx.Err() == nil {
		w.log.Warn("Could not write the Node's allocatable CPU; will try again", "err", err)
	}
	return kubeletPeriod
}
