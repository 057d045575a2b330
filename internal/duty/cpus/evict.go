package cpus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
)

const (
	// evictionPause keeps a controller whose pods all land here from churning.
	evictionPause = 30 * time.Second
	// freshRefusal is longer than the kubelet's pause between tries.
	freshRefusal = 30 * time.Second
	// evictionTimeout bounds an eviction here, and by default in the API server.
	evictionTimeout = time.Minute
)

// Evictor evicts pods that have been refused for too long, so that they can land elsewhere.
// It never evicts one of which a container has run: the API skips disruption budgets for a Pending pod.
type Evictor struct {
	// Pinner must be receiving hooks during a Pass.
	Pinner *Pinner
	// Spec returns a pod from the local cache, or nil.
	Spec  func(uid string) *corev1.Pod
	Evict func(context.Context, *policyv1.Eviction) error
	// Job reads the failure policy of a pod's Job.
	Job func(ctx context.Context, namespace, name string) ([]kube.FailureRule, error)
	// Evicted is told of each eviction that the API server accepted.
	Evicted func(pod *corev1.Pod, why string)

	// tried is keyed by pod UID, so that one pod that cannot be evicted does not block the rest.
	tried map[string]time.Time
	last  time.Time
}

// Pass evicts at most one pod. A timeout of 0 lets pods wait for ever.
func (e *Evictor) Pass(ctx context.Context, view grants.View, timeout time.Duration) error {
	if timeout == 0 || view.Rules.Mode != config.Enforce || time.Since(e.last) < evictionPause {
		return nil
	}
	var next *corev1.Pod
	var why string
	tried := map[string]time.Time{}
	for _, pod := range view.Pods {
		problem, spec := overdue(pod, timeout), e.Spec(pod.UID)
		if problem == nil || spec == nil || !CanLandElsewhere(spec) || hasContainer(pod) || showsRun(spec) {
			continue
		}
		tried[pod.UID] = e.tried[pod.UID]
		if next == nil || tried[pod.UID].Before(tried[string(next.UID)]) {
			next, why = spec, fmt.Sprintf("Evicted after waiting %s for room: %s", timeout, problem.Message)
		}
	}
	if e.tried = tried; next == nil {
		return nil
	}
	e.last = time.Now()
	e.tried[string(next.UID)] = e.last
	evicted, err := e.evict(ctx, next)
	if err != nil {
		return fmt.Errorf("evict %s/%s: %w", next.Namespace, next.Name, err)
	}
	if evicted {
		e.Evicted(next, why)
	}
	return nil
}

// evict relies on nothing that may be out of date. The hold keeps new containers from starting,
// the runtime is asked for old ones, and the API server refuses if pod is not its latest version.
func (e *Evictor) evict(ctx context.Context, pod *corev1.Pod) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	if owner := metav1.GetControllerOfNoCopy(pod); owner.Kind == "Job" && strings.HasPrefix(owner.APIVersion, "batch/") {
		if rules, err := e.Job(ctx, pod.Namespace, owner.Name); apierrors.IsForbidden(err) || err == nil && !ignoresEvictions(rules) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	uid := string(pod.UID)
	if !e.Pinner.holdFor(uid, 2*evictionTimeout) {
		return false, nil
	}
	if found, err := e.Pinner.runtimeHasContainer(ctx, uid); found || err != nil {
		e.Pinner.holdFor(uid, 0)
		return false, err
	}
	eviction := kube.EvictionOf(pod)
	eviction.DeleteOptions.Preconditions.ResourceVersion = &pod.ResourceVersion
	err := e.Evict(ctx, eviction)
	// After any other error the API server may yet delete the pod.
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && refusal.Status().Code < http.StatusInternalServerError {
		e.Pinner.holdFor(uid, 0)
	}
	return err == nil, err
}

// showsRun reports whether a pod's status tells of a container, which outlasts the runtime's record of it.
func showsRun(pod *corev1.Pod) bool {
	status := pod.Status
	return status.Phase != corev1.PodPending || slices.ContainsFunc(
		slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses),
		func(c corev1.ContainerStatus) bool {
			return c.ContainerID != "" || c.RestartCount > 0 || c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
		})
}

// overdue returns a refusal that was repeated after the timeout, and lately. A pod that can
// never fit stays, since its successor could land here just the same.
func overdue(pod grants.Pod, timeout time.Duration) *grants.Problem {
	for _, c := range pod.Containers {
		if p := c.Problem; p != nil && p.Kind == grants.Refused && !p.Never && p.Last.Sub(p.Since) >= timeout && time.Since(p.Last) < freshRefusal {
			return p
		}
	}
	return nil
}

// CanLandElsewhere is false for a pod that nothing would replace, or only on this node.
func CanLandElsewhere(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.DeletionTimestamp == nil && owner != nil && owner.Kind != "DaemonSet" && owner.Kind != "Node"
}

const evictionPeriod = 5 * time.Second

func (d *Duty) evict(ctx context.Context) error {
	evictor := Evictor{
		Pinner: d.pinner, Spec: d.Pods.Get, Evict: d.Evict, Job: d.JobFailureRules,
		Evicted: func(pod *corev1.Pod, why string) {
			d.metrics.evictions.WithLabelValues("succeeded").Inc()
			d.Log.Warn(why, "pod", pod.Namespace+"/"+pod.Name)
			d.Events.Pod(pod.Namespace, pod.Name, pod.UID, corev1.EventTypeWarning, "PlacementTimeout", why)
		},
	}
	for notify.Sleep(ctx, evictionPeriod) {
		if !d.Grants.HasProblems() || !d.hooked() || !d.Pods.Live() {
			continue
		}
		if err := evictor.Pass(ctx, d.Grants.View(), d.Settings.Get().Config.PlacementTimeout.Duration); err != nil && ctx.Err() == nil {
			d.metrics.evictions.WithLabelValues("failed").Inc()
			d.Log.Warn("Could not evict a pod that has no room", "err", err)
		}
	}
	return nil
}
