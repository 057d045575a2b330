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
)

// Cluster Autoscaler removes a node only if all of its pods together request less than half of it.
func TestThePlaceholderKeepsNoEmptyNodeFromAScaleDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		autoscaled, failure, asked := true, error(nil), 0
		s := scaleDown{log: slog.New(slog.DiscardHandler), hasAutoscaler: func(context.Context) (bool, error) { asked++; return autoscaled, failure }}
		daemon, static := pinned("proxy", "2", false), pinned("etcd", "1", false)
		daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		static.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		expect := func(when string, size int64, want bool, others ...*corev1.Pod) {
			t.Helper()
			if got := s.isBlocked(t.Context(), sizing{size, 16000}, 16000-size, others); got != want {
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
		autoscaled, failure = false, errors.New("no answer")
		time.Sleep(s.recheck())
		expect("when the API server fails", 6000, true, daemon, static)
		failure = nil
		time.Sleep(s.recheck())
		expect("without an autoscaler", 6000, false, daemon, static)
		autoscaled = true
		expect("before it asks again", 6000, false, daemon, static)
		time.Sleep(s.recheck())
		expect("with a new autoscaler", 6000, true, daemon, static)
		expect("beside a workload", 6000, false, daemon, pinned("a", "1", false))
		expect("when that has just left", 6000, false, daemon)
	})
}
