package handover

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func podOf(memory string) *corev1.Pod {
	requests := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}}}
}

func TestAnAgentStaysOnlyForASuccessorThatHarmsNoPod(t *testing.T) {
	const never = time.Hour
	for name, tt := range map[string]struct {
		workload, slots string
		patchErr        error
		bound, ready    time.Duration

		leaves bool
		ends   time.Duration
		cause  string
	}{
		"a slow pull":       {"100Mi", "9", nil, time.Second, time.Minute, true, time.Minute, "<nil>"},
		"a rollback":        {"100Mi", "9", nil, time.Second, time.Minute, true, time.Minute, "<nil>"},
		"one that is there": {"900Mi", "9", nil, 0, 0, false, 0, "<nil>"},
		"no memory":         {"900Mi", "9", nil, never, never, false, arrivalWait, "no room"},
		"no slot":           {"100Mi", "2", nil, never, never, false, arrivalWait, "no room"},
		"no account":        {"100Mi", "9", errors.New("unauthorized"), never, never, true, 0, "unauthorized"},
		"an uninstall":      {"100Mi", "9", nil, never, never, true, arrivalWait, "no other agent"},
		"a missing image":   {"100Mi", "9", nil, time.Second, never, true, 2*time.Minute - stopTime, "grace period"},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, dir, left := time.Now(), t.TempDir(), false
			own, next := podOf("48Mi"), podOf("48Mi")
			own.OwnerReferences = []metav1.OwnerReference{{UID: "set", Controller: new(true)}}
			own.DeletionTimestamp, own.DeletionGracePeriodSeconds, next.OwnerReferences = new(metav1.Now()), new(int64(120)), own.OwnerReferences
			own.UID = "own"
			going := next.DeepCopy()
			going.DeletionTimestamp = own.DeletionTimestamp
			defer time.AfterFunc(tt.ready, func() {
				if presence, err := Announce(dir); err == nil {
					t.Cleanup(func() { _ = presence.Close() })
				}
			}).Stop()
			synctest.Wait()
			err := Predecessor{
				Pod: own, RunDir: dir,
				Node: func() (*corev1.Node, bool) {
					room := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1000Mi"), corev1.ResourcePods: resource.MustParse(tt.slots)}
					return &corev1.Node{Status: corev1.NodeStatus{Allocatable: room}}, true
				},
				Pods: func() []*corev1.Pod {
					if name == "a rollback" { // the first successor takes 10 s to go, and the next as long to come
						switch int(time.Since(began).Seconds()) / 10 {
						case 1:
							return []*corev1.Pod{own, going}
						case 2:
							return []*corev1.Pod{own}
						}
					}
					if left && time.Since(began) >= tt.bound {
						return []*corev1.Pod{own, podOf(tt.workload), next}
					}
					return []*corev1.Pod{own, podOf(tt.workload)}
				},
				PatchStatus: func(context.Context, string, string, []byte) error { left = true; return tt.patchErr },
			}.Await(t.Context())
			if took := time.Since(began); left != tt.leaves || !strings.Contains(fmt.Sprint(err), tt.cause) || (took-tt.ends).Abs() > poll {
				t.Errorf("%s: it left the DaemonSet: %t; it ended after %s with %v", name, left, took, err)
			}
		})
	}
}
