package scheduling

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func nodeOf16() *corev1.Node {
	all := corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(16000)}
	return &corev1.Node{Status: corev1.NodeStatus{Capacity: all, Allocatable: all}}
}

func TestThePlaceholderLeavesRoomForADaemonSetsNextPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, workload, daemon := &Duty{}, pinned("a", "14", false), pinned("proxy", "1", false)
		expect := func(when string, want int64, others ...*corev1.Pod) {
			t.Helper()
			if got, lasts := d.limitForReplacement(sizing{3000, 16000}, others); got != want || (lasts == replacementTime) != (want < 3000) {
				t.Errorf("%s: got %d for %s, want %d", when, got, lasts, want)
			}
		}
		daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		workload.DeletionTimestamp = new(metav1.Now())
		expect("while only a workload ends", 3000, workload, daemon)
		daemon.DeletionTimestamp = new(metav1.Now())
		expect("while the pod ends", 1000, workload, daemon)
		time.Sleep(replacementTime - time.Second)
		expect("before the next is bound", 1000, workload)
		time.Sleep(replacementTime)
		expect("afterwards", 3000, workload)
	})
}
