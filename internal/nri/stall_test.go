package nri

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyALongStopKeepsAPluginFromConnecting(t *testing.T) {
	for name, tt := range map[string]struct {
		namespace    string
		left         time.Duration
		runs, stalls bool
	}{
		"a long grace period":       {"default", time.Hour, true, true},
		"the default one":           {"default", 30 * time.Second, true, false},
		"its containers have ended": {"default", time.Hour, false, false},
		"the last agent":            {"stowage", time.Hour, true, false},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tt.namespace, DeletionTimestamp: &metav1.Time{Time: time.Now().Add(tt.left)}}}
		if pod.Status.ContainerStatuses = make([]corev1.ContainerStatus, 1); tt.runs {
			pod.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
		}
		if err := Stall([]*corev1.Pod{{}, pod}, "stowage"); (err != nil) != tt.stalls {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
