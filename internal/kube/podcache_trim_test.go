package kube

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/workload"
)

func TestSlimSharesOnlyEqualSizes(t *testing.T) {
	cpu := func(size string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(size)}
	}
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpu("4"), Limits: cpu("4")}}, {}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{AllocatedResources: cpu("4"), Resources: &corev1.ResourceRequirements{Requests: cpu("2"), Limits: cpu("2")}}, {},
		}},
	}
	want := pod.DeepCopy()
	if trimPod(pod); !reflect.DeepEqual(pod, want) {
		t.Errorf("the pod became %v", pod)
	}
	if reflect.ValueOf(pod.Spec.Containers[0].Resources.Limits).Pointer() != reflect.ValueOf(pod.Status.ContainerStatuses[0].AllocatedResources).Pointer() {
		t.Error("it holds equal lists twice")
	}
}

func TestSlimKeepsOnlyAPlaceholdersDeferral(t *testing.T) {
	for annotation, want := range map[string]admission.Deferral{"true": admission.Kept, "": admission.NotDeferred} {
		pod := &corev1.Pod{}
		pod.Labels = map[string]string{"app": "web", admission.DeferralLabel: string(admission.Kept)}
		pod.Annotations = map[string]string{workload.PlaceholderAnnotation: annotation}
		if trimPod(pod); admission.DeferralOf(pod) != want || pod.Labels["app"] != "" {
			t.Errorf("with the annotation %q it has the labels %v", annotation, pod.Labels)
		}
	}
}
