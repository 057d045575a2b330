package cpus

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

func TestEvictor(t *testing.T) {
	for _, tc := range []struct {
		name    string
		owners  []string
		timeout time.Duration
		// retries is how long the kubelet goes on trying.
		retries time.Duration
		want    []string
	}{
		{"one at a time, after the timeout", []string{"ReplicaSet", "StatefulSet"}, time.Minute, time.Hour, []string{"a at 1m0s", "b at 1m30s"}},
		{"a refused eviction blocks no other", []string{"Protected", "StatefulSet"}, time.Minute, time.Hour, []string{"b at 1m30s"}},
		{"none that cannot land elsewhere", []string{"", "DaemonSet", "Node"}, time.Minute, time.Hour, nil},
		{"none with a timeout of 0", []string{"ReplicaSet"}, 0, time.Hour, nil},
		{"none on an old refusal", []string{"ReplicaSet"}, time.Minute, 50 * time.Second, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, began := newNode(t), time.Now()
				big := n.pod("big", guaranteed, 12000)
				for i, kind := range tc.owners {
					n.sandbox(string(rune('a'+i)), guaranteed, 4000).Edit(func(pod *corev1.Pod) {
						pod.Status.Phase = corev1.PodPending
						pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Controller: new(kind != "")}}
					})
				}
				var got []string
				evictor := Evictor{
					Pinner: n.Pinner, Spec: n.spec,
					Evict: func(_ context.Context, e *policyv1.Eviction) error {
						if e.Labels[kube.EvictionLabel] == "" {
							t.Error("without its label the chart's policy refuses an Eviction")
						}
						if n.Pods[string(*e.DeleteOptions.Preconditions.UID)].Spec.OwnerReferences[0].Kind == "Protected" {
							return errForbidden
						}
						return nil
					},
					Evicted: func(pod *corev1.Pod, _ string) {
						got = append(got, pod.Name+" at "+time.Since(began).String())
						n.Remove(n.Pods[pod.Name])
					},
				}
				for ; time.Since(began) < 3*time.Minute; time.Sleep(10 * time.Second) {
					for _, p := range n.Pods {
						if p != big && time.Since(began) <= tc.retries && n.Start(p, "a") == nil {
							t.Fatal("a pod took the whole pool")
						}
					}
					_ = evictor.Pass(t.Context(), n.Grants.View(), tc.timeout)
				}
				if !slices.Equal(got, tc.want) {
					t.Errorf("evicted %q, want %q", got, tc.want)
				}
			})
		})
	}
}

var errForbidden = apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New("a policy forbids it"))

// waiting returns a node whose pod p has a controller and lacks room for as long as the pod big is there.
func waiting(t *testing.T) (n *node, p, big *nodetest.Pod) {
	n = newNode(t)
	big = n.pod("big", guaranteed, 12000)
	return n, n.sandbox("p", guaranteed, 4000).Edit(func(pod *corev1.Pod) {
		pod.ResourceVersion, pod.Status.Phase = "7", corev1.PodPending
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
	}), big
}

// overstay has the pod's container refused for the timeout of evictOverdue.
func (n *node) overstay(p *nodetest.Pod) grants.View {
	for range 7 {
		time.Sleep(10 * time.Second)
		if n.Start(p, "a") == nil {
			n.t.Fatal("it was not refused")
		}
	}
	return n.Grants.View()
}

func (n *node) evictOverdue(view grants.View, evict func(*policyv1.Eviction) error) (asked bool) {
	evictor := Evictor{Pinner: n.Pinner, Spec: n.spec, Evicted: func(*corev1.Pod, string) {}, Evict: func(_ context.Context, e *policyv1.Eviction) error {
		asked = true
		return evict(e)
	}}
	_ = evictor.Pass(n.t.Context(), view, time.Minute)
	return asked
}

func TestPodOfWhichAContainerHasRunIsNotEvicted(t *testing.T) {
	runOnce := func(n *node, p *nodetest.Pod, hooked bool) {
		n.Hooked = false
		n.must(n.Start(p, "init"))
		if n.Hooked = hooked; hooked {
			n.Applied(n.t.Context(), p.Sandbox, p.Latest("init").Container)
		}
		n.Exit(p, "init", true)
		n.Hooked = true
	}
	shown := func(status corev1.PodStatus) func(*node, *nodetest.Pod, *nodetest.Pod) {
		status.QOSClass, status.Phase = corev1.PodQOSGuaranteed, cmp.Or(status.Phase, corev1.PodPending)
		return func(_ *node, p, _ *nodetest.Pod) { p.Edit(func(pod *corev1.Pod) { pod.Status = status }) }
	}
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	// Each happens after the evictor has taken its view.
	for name, happen := range map[string]func(n *node, p, big *nodetest.Pod){
		"none has":                           nil,
		"an init container, seen by hooks":   func(n *node, p, _ *nodetest.Pod) { runOnce(n, p, true) },
		"an init container that no hook saw": func(n *node, p, _ *nodetest.Pod) { runOnce(n, p, false) },
		"one that the runtime is creating": func(n *node, p, big *nodetest.Pod) {
			n.Remove(big)
			_, err := n.Create(n.t.Context(), p.Sandbox, workload.Container{ID: "x", Name: "a", Resources: nodetest.ResourcesFor(p.SpecOf("a"))}, nil)
			n.must(err)
		},
		"an init container that was collected": shown(corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{State: ended}}}),
		"a run before a reboot":                shown(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{LastTerminationState: ended}}}),
		"a restart":                            shown(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{RestartCount: 1}}}),
		"a debugger":                           shown(corev1.PodStatus{EphemeralContainerStatuses: []corev1.ContainerStatus{{ContainerID: "x"}}}),
		"a pod that is Running":                shown(corev1.PodStatus{Phase: corev1.PodRunning}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n, p, big := waiting(t)
				view := n.overstay(p)
				if happen != nil {
					happen(n, p, big)
				}
				if asked := n.evictOverdue(view, func(*policyv1.Eviction) error { return nil }); asked != (happen == nil) {
					t.Errorf("evicted: %t", asked)
				}
				if err := n.Start(p, "a"); happen != nil && errors.Is(err, errEvicting) {
					t.Error("the pod stays held")
				}
			})
		})
	}
}

func TestNoContainerStartsWhileItsPodMayBeDeleted(t *testing.T) {
	for answer, held := range map[error]bool{nil: true, context.DeadlineExceeded: true, errForbidden: false} {
		synctest.Test(t, func(t *testing.T) {
			n, p, big := waiting(t)
			n.evictOverdue(n.overstay(p), func(e *policyv1.Eviction) error {
				if version := e.DeleteOptions.Preconditions.ResourceVersion; version == nil || *version != "7" {
					t.Error("the eviction would succeed on a status that is out of date")
				}
				if n.Remove(big); n.Start(p, "a") == nil {
					t.Error("a container started during the eviction")
				}
				return answer
			})
			if err := n.Start(p, "a"); (err != nil) != held {
				t.Errorf("after the answer %v: %v", answer, err)
			}
			if time.Sleep(2 * evictionTimeout); held {
				n.must(n.Start(p, "a"))
			}
		})
	}
}
