package scheduling

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	container := pod.Spec.Containers[0]
	now := container.Resources.Requests.Cpu().MilliValue()
	if now == milli {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodResizePending && c.Reason == corev1.PodReasonInfeasible
		}) {
			return now, errInfeasible
		}
		return now, nil
	}
	// A kubelet rejects a new pod that does not fit, but only defers a resize.
	content := fmt.Sprint(pod.UID, milli)
	if !admission.Admitted(pod) || r.pacer.Wait(content) > 0 {
		return now, r.last
	}
	return now, lasting(r.write(ctx, content, func(ctx context.Context) error {
		patch := fmt.Appendf(nil, `{"spec":{"containers":[{"name":%q,"resources":{"requests":{"cpu":%[2]q},"limits":{"cpu":%[2]q}}}]}}`, container.Name, milliCPUs(milli))
		_, err := r.api.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
		return err
	}))
}

// replace removes pod at once, so that a starting kubelet never lists it. Its DaemonSet makes a small one, which is then the youngest pod.
// During a restart it is not paced, since after an outage it must reach the API server before the kubelet does.
func (r *resizer) replace(ctx context.Context, pod *corev1.Pod, restarts bool) error {
	if !restarts && r.pacer.Wait(string(pod.UID)) > 0 {
		return r.last
	}
	return r.write(ctx, string(pod.UID), func(ctx context.Context) error { return r.api.EvictAtOnce(ctx, pod) })
}

func (r *resizer) write(ctx context.Context, content string, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := send(ctx)
	r.pacer.Tried(content, err)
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
