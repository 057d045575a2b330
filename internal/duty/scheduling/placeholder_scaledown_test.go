package scheduling

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/kube"
)

// Cluster Autoscaler removes a node only if all of its pods together request less than half of it.
func TestThePlaceholderKeepsNoEmptyNodeFromAScaleDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shrinking := []kube.NodeGroup{{ID: "a", Size: 2}}
		groups, failure, asked := shrinking, error(nil), 0
		s := scaleDown{log: slog.New(slog.DiscardHandler), nodeGroups: func(context.Context) ([]kube.NodeGroup, error) { asked++; return groups, failure }}
		daemon, static := pinned("proxy", "2", false), pinned("etcd", "1", false)
		daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		static.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		expect := func(when string, size int64, want bool, others ...*corev1.Pod) {
			t.Helper()
			if got := s.isBlocked(t.Context(), nodeOf16(), sizing{size, 16000}, 16000-size, others); got != want {
				t.Errorf("%s: got %t", when, got)
			}
		}
		expect("on a new node", 6000, false, daemon, static)
		time.Sleep(s.recheck())
		expect("where it stays below half anyway", 2000, false, daemon, static)
		expect("where the others reach half by themselves", 6000, false, daemon, daemon, static)
		if asked != 0 {
			t.Error("it has asked the API server without need")
		}
		expect("once it has stood empty", 6000, true, daemon, static)
		groups, failure = nil, errors.New("no answer")
		time.Sleep(s.recheck())
		expect("when the API server fails", 6000, true, daemon, static)
		failure = nil
		time.Sleep(s.recheck())
		expect("without an autoscaler", 6000, false, daemon, static)
		groups = shrinking
		expect("before it asks again", 6000, false, daemon, static)
		time.Sleep(s.recheck())
		expect("with a new autoscaler", 6000, true, daemon, static)
		expect("beside a workload", 6000, false, daemon, pinned("a", "1", false))
		expect("when that has just left", 6000, false, daemon)
	})
}

// A lower allocatable costs the kubelet a write every 10 s, so it lasts only while it may lead to something.
func TestANodeThatTheAutoscalerKeepsComesToRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, groups, failure := nodeOf16(), []kube.NodeGroup{{ID: "own", Size: 2, MinSize: 2}, {ID: "other"}}, error(nil)
		own, other := &groups[0], &groups[1]
		s := scaleDown{log: slog.New(slog.DiscardHandler), nodeGroups: func(context.Context) ([]kube.NodeGroup, error) { return groups, failure }}
		// expect compares how much of the next hour the node spends at the lower allocatable.
		expect := func(when string, want time.Duration) {
			t.Helper()
			var got time.Duration
			for range time.Hour / autoscalerPeriod {
				if s.isBlocked(t.Context(), node, sizing{9000, 16000}, 7000, nil) {
					got += autoscalerPeriod
				}
				time.Sleep(autoscalerPeriod)
			}
			if got != want {
				t.Errorf("%s: %s, want %s", when, got, want)
			}
		}
		expect("at the group's minimum", 0)
		other.Size, other.Candidates = 3, 1
		expect("when a group shrinks that has been empty", 0)
		own.Size = 3
		expect("above the minimum, without a candidate", candidateTime)
		own.Candidates = 1
		expect("when another node is one", 0)
		own.ID = "own, after the autoscaler's restart"
		expect("while the node may be one", time.Hour)
		failure = errors.New("no answer")
		expect("in an outage", time.Hour)
		failure = nil
		expect("after it", time.Hour)
		node.Annotations = map[string]string{scaleDownDisabled: "true"}
		expect("with its scale-down disabled", 0)
		node.Annotations, own.Candidates = nil, 0
		expect("with it enabled again", candidateTime)
	})
}
