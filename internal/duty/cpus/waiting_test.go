package cpus

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/nodetest"
)

func TestRoomGoesByPriorityAndThenAge(t *testing.T) {
	n := newNode(t)
	big := n.pod("big", guaranteed, 12000)
	waiter := func(name string, milli int64, priority int32, created int64) *nodetest.Pod {
		p := n.sandbox(name, guaranteed, milli).Edit(func(pod *corev1.Pod) {
			pod.Spec.Priority, pod.CreationTimestamp = &priority, metav1.Unix(created, 0)
		})
		if n.Start(p, "a") == nil {
			t.Fatalf("%s was not refused", name)
		}
		return p
	}
	waiter("too-large", 14000, 9, 0)
	young, old, urgent := waiter("young", 8000, 0, 2), waiter("old", 8000, 0, 1), waiter("urgent", 8000, 5, 3)
	n.Remove(big)
	for turn := []*nodetest.Pod{young, old, urgent}; len(turn) > 0; turn = turn[:len(turn)-1] {
		for i, p := range turn {
			if err := n.Start(p, "a"); (err == nil) != (i == len(turn)-1) || err != nil && !strings.Contains(err.Error(), grants.ReasonOutranked) {
				t.Fatalf("of %d that wait, %s got %v", len(turn), p.Spec.Name, err)
			}
		}
		n.Remove(turn[len(turn)-1])
	}
}

func TestAPodThatCanNeverFitIsToldSoAndStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, _, _ := waiting(t)
		p := n.sandbox("huge", guaranteed, 14000).Edit(func(pod *corev1.Pod) {
			pod.Status.Phase, pod.OwnerReferences = corev1.PodPending, []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
		})
		if err := n.Start(p, "a"); err == nil || !strings.Contains(err.Error(), "can never fit here, where the largest grant is 13 CPUs") {
			t.Errorf("got %v", err)
		}
		if n.evictOverdue(n.overstay(p), func(*policyv1.Eviction) error { return nil }) {
			t.Error("it was evicted")
		}
	})
}

func TestAJobsPodIsEvictedOnlyIfThatCostsNoRetry(t *testing.T) {
	disrupted := []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	ignore := kube.FailureRule{Action: "Ignore", OnPodConditions: disrupted}
	fails := func(operator string) kube.FailureRule {
		return kube.FailureRule{Action: "FailJob", OnExitCodes: &kube.ExitCodes{Operator: operator, Values: []int32{42}}}
	}
	for i, tt := range []struct {
		rules []kube.FailureRule
		err   error
		want  bool
	}{
		{nil, nil, false},
		{[]kube.FailureRule{ignore}, nil, true},
		{[]kube.FailureRule{ignore}, errForbidden, false},
		{[]kube.FailureRule{fails("In"), ignore}, nil, true},
		{[]kube.FailureRule{fails("NotIn"), ignore}, nil, false},
		{[]kube.FailureRule{{Action: "Count", OnPodConditions: disrupted}}, nil, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, p, _ := waiting(t)
			p.Edit(func(pod *corev1.Pod) {
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Controller: new(true)}}
			})
			evicted := false
			evictor := Evictor{
				Pinner: n.Pinner, Spec: n.spec, Evict: func(context.Context, *policyv1.Eviction) error { return nil }, Evicted: func(*corev1.Pod, string) { evicted = true },
				Job: func(context.Context, string, string) ([]kube.FailureRule, error) {
					return tt.rules, tt.err
				},
			}
			if err := evictor.Pass(t.Context(), n.overstay(p), time.Minute); err != nil || evicted != tt.want {
				t.Errorf("case %d: evicted %t (%v)", i, evicted, err)
			}
		})
	}
}
