package scheduling

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet/admission"
)

var errInfeasible = errors.New("the kubelet finds the resize infeasible")

type resizer struct {
	api    *kube.Client
	pacer  kube.Pacer
	last   error
	warned bool
}

// resize returns the size that pod has for the scheduler, and an error if it will not take another.
func (r *resizer) resize(ctx context.Context, pod *corev1.Pod, milli int64) (int64, error) {
	now := sizeOf(pod)
	if now == milli {
		if reason, _ := resizePending(pod); reason == corev1.PodReasonInfeasible {
			return now, errInfeasible
		}
		return now, nil
	}
	// A kubelet rejects a new pod that does not fit, but only defers a resize.
	if !admission.Admitted(pod) {
		return now, r.last
	}
	version := ""
	if isDeferred(pod) { // the size is safe only with that label
		version = pod.ResourceVersion
	}
	return now, r.patch(ctx, pod, fmt.Sprint(milli), "resize", fmt.Appendf(nil,
		`{"metadata":{"resourceVersion":%s},"spec":{"containers":[{"name":%q,"resources":{"requests":{"cpu":%[3]q},"limits":{"cpu":%[3]q}}}]}}`,
		quoteOrNull(version), pod.Spec.Containers[0].Name, milliCPUs(milli)))
}

// label applies only to this version of pod, since the label must suit its size.
func (r *resizer) label(ctx context.Context, pod *corev1.Pod, deferral admission.Deferral) error {
	return r.patch(ctx, pod, string(deferral), "status", fmt.Appendf(nil,
		`{"metadata":{"resourceVersion":%q,"labels":{%q:%s}}}`, pod.ResourceVersion, admission.DeferralLabel, quoteOrNull(string(deferral))))
}

func (r *resizer) patch(ctx context.Context, pod *corev1.Pod, content, subresource string, patch []byte) error {
	return r.paced(ctx, fmt.Sprint(pod.UID, subresource, content), func(ctx context.Context) error {
		_, err := r.api.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresource)
		return err
	})
}

// evict has the DaemonSet make another pod beside this one.
func (r *resizer) evict(ctx context.Context, pod *corev1.Pod) error {
	return r.paced(ctx, string(pod.UID), func(ctx context.Context) error { return r.api.Evict(ctx, kube.EvictionOf(pod)) })
}

// replace removes pod at once, so that a starting kubelet never lists it. Its DaemonSet makes a small one, which is then the youngest pod.
// During a restart it is not paced, since after an outage it must reach the API server before the kubelet does.
func (r *resizer) replace(ctx context.Context, pod *corev1.Pod, restarts bool) error {
	if !restarts && r.pacer.Wait(string(pod.UID)) > 0 {
		return r.last
	}
	return r.write(ctx, string(pod.UID), func(ctx context.Context) error { return r.api.EvictAtOnce(ctx, pod) })
}

// paced writes if it is time to, and returns only a lasting error.
func (r *resizer) paced(ctx context.Context, content string, send func(context.Context) error) error {
	if r.pacer.Wait(content) == 0 {
		_ = r.write(ctx, content, send)
	}
	return r.last
}

func (r *resizer) write(ctx context.Context, content string, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := send(ctx)
	if !apierrors.IsConflict(err) { // the watch brings the newer pod
		r.pacer.Tried(content, err)
	}
	r.last = lasting(err)
	return err
}

// lasting returns err only if another try would get it too.
func lasting(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return err
	}
	return nil
}

func sizeOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
}

func allocatedTo(pod *corev1.Pod) int64 {
	if len(pod.Status.ContainerStatuses) == 0 {
		return 0
	}
	return pod.Status.ContainerStatuses[0].AllocatedResources.Cpu().MilliValue()
}

func chargeOf(pod *corev1.Pod) int64 {
	charge := admission.Charge(pod)
	return charge.Cpu().MilliValue()
}

// resizePending returns the kubelet's reason for not resizing pod, or "". current is
// true if that is about the present size for certain, which no kubelet before 1.34 says.
func resizePending(pod *corev1.Pod) (reason string, current bool) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodResizePending {
			return c.Reason, c.ObservedGeneration == pod.Generation
		}
	}
	return "", false
}
