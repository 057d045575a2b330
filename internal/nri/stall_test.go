package nri

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyALongStopKeepsAPluginFromConnecting(t *testing.T) {
	own := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system"}, Spec: corev1.PodSpec{ServiceAccountName: "stowage"}}
	for name, tt := range map[string]struct {
		namespace, account string
		left               time.Duration
		runs, stalls       bool
	}{
		"a long grace period":       {"default", "stowage", time.Hour, true, true},
		"the default one":           {"default", "db", 30 * time.Second, true, false},
		"its containers have ended": {"default", "db", time.Hour, false, false},
		"the last agent":            {"kube-system", "stowage", time.Hour, true, false},
		"a neighbour of the agent":  {"kube-system", "ingress", time.Hour, true, true},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tt.namespace, DeletionTimestamp: &metav1.Time{Time: time.Now().Add(tt.left)}}}
		pod.Spec.ServiceAccountName = tt.account
		if pod.Status.ContainerStatuses = make([]corev1.ContainerStatus, 1); tt.runs {
			pod.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
		}
		if err := Stall([]*corev1.Pod{{}, pod}, own); (err != nil) != tt.stalls {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
