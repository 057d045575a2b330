package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/workload"
)

// trimPod drops what is large or secret and of no use to any duty.
func trimPod(pod *corev1.Pod) {
	deferral := admission.DeferralOf(pod)
	if pod.ManagedFields, pod.Labels = nil, nil; deferral != admission.NotDeferred {
		pod.Labels = map[string]string{admission.DeferralLabel: string(deferral)}
	}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool {
		return !workload.IsOwnAnnotation(key) && key != corev1.MirrorPodAnnotationKey
	})
	required := admission.RequiredAffinity(pod)
	if pod.Spec.Affinity, pod.Spec.Tolerations = nil, nil; required != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	var imageVolumes []corev1.Volume
	for _, volume := range pod.Spec.Volumes {
		if volume.Image != nil {
			imageVolumes = append(imageVolumes, volume)
		}
	}
	pod.Spec.Volumes = imageVolumes
	var sizes sizeLists
	for _, list := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range list {
			c := &list[i]
			c.VolumeMounts, c.User = nil, nil
			if sizes.share(&c.AllocatedResources); c.Resources != nil {
				sizes.share(&c.Resources.Requests, &c.Resources.Limits)
			}
		}
	}
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			c := &list[i]
			c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
			c.Ports, c.VolumeMounts, c.SecurityContext = nil, nil, nil
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
			sizes.share(&c.Resources.Requests, &c.Resources.Limits)
		}
	}
}

// sizeLists holds one copy of each list of a pod. Its status repeats those of its spec, and they are half of its bytes.
type sizeLists []corev1.ResourceList

func (s *sizeLists) share(lists ...*corev1.ResourceList) {
	for _, list := range lists {
		if len(*list) == 0 {
			continue
		}
		at := slices.IndexFunc(*s, func(kept corev1.ResourceList) bool { return maps.EqualFunc(kept, *list, resource.Quantity.Equal) })
		if at < 0 {
			// The original would keep alive the page that it shares with its duplicates.
			at, *s = len(*s), append(*s, maps.Clone(*list))
		}
		*list = (*s)[at]
	}
}
