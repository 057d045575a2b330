package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	unauthorized := errors.New("unauthorized")
	for name, tt := range map[string]struct {
		workload, slots string
		apiErr          error
		// samePort keeps the successor off the node until the old pod has gone. It is otherwise bound once the DaemonSet can make it.
		samePort, rolledBack, uninstalled bool
		ready                             time.Duration

		asks  string
		ends  time.Duration
		cause string
	}{
		"a slow pull":       {workload: "100Mi", slots: "9", ready: time.Minute, asks: "leave", ends: time.Minute, cause: "<nil>"},
		"a rollback":        {workload: "100Mi", slots: "9", rolledBack: true, ready: time.Minute, asks: "leave", ends: time.Minute, cause: "<nil>"},
		"one that is there": {workload: "900Mi", slots: "9", cause: "<nil>"},
		"no memory":         {workload: "900Mi", slots: "9", ready: time.Minute, asks: "evict", ends: time.Minute, cause: "<nil>"},
		"no slot":           {workload: "100Mi", slots: "2", ready: time.Minute, asks: "evict", ends: time.Minute, cause: "<nil>"},
		"the same port":     {workload: "100Mi", slots: "9", samePort: true, ready: time.Minute, asks: "leave evict", ends: time.Minute, cause: "<nil>"},
		"no account":        {workload: "100Mi", slots: "9", apiErr: unauthorized, ready: never, asks: "leave", cause: "unauthorized"},
		"nor room":          {workload: "900Mi", slots: "9", apiErr: unauthorized, ready: never, asks: "evict", ends: arrivalWait, cause: "unauthorized"},
		"an uninstall":      {workload: "100Mi", slots: "9", uninstalled: true, ready: never, asks: "leave evict", ends: 2 * arrivalWait, cause: "no other agent"},
		"a missing image":   {workload: "100Mi", slots: "9", ready: never, asks: "leave", ends: 2*time.Minute - stopTime, cause: "grace period"},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, dir := time.Now(), t.TempDir()
			var asked []string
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
					if tt.rolledBack { // the first successor takes 10 s to go, and the next as long to come
						switch int(time.Since(began).Seconds()) / 10 {
						case 1:
							return []*corev1.Pod{own, going}
						case 2:
							return []*corev1.Pod{own}
						}
					}
					if !tt.uninstalled && (slices.Contains(asked, "evict") || len(asked) > 0 && !tt.samePort) {
						return []*corev1.Pod{own, podOf(tt.workload), next}
					}
					return []*corev1.Pod{own, podOf(tt.workload)}
				},
				PatchStatus: func(context.Context, string, string, []byte) error { asked = append(asked, "leave"); return tt.apiErr },
				Evict:       func(context.Context, *corev1.Pod) error { asked = append(asked, "evict"); return tt.apiErr },
			}.Await(t.Context())
			if took := time.Since(began); strings.Join(asked, " ") != tt.asks || !strings.Contains(fmt.Sprint(err), tt.cause) || (took-tt.ends).Abs() > poll {
				t.Errorf("%s: it asked for %q, and ended after %s with %v", name, asked, took, err)
			}
		})
	}
}
