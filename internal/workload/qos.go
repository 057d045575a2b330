package workload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/placement"
)

// QOSClass returns the class in the pod's status, or else the one that the API server would give it.
func QOSClass(pod *corev1.Pod) corev1.PodQOSClass {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass
	}
	var all []corev1.ResourceRequirements
	if HasPodResources(pod) {
		all = append(all, *pod.Spec.Resources)
	} else {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			all = append(all, c.Resources)
		}
	}
	asks, guaranteed := false, true
	for _, r := range all {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			wanted, limit := request(r, name), r.Limits[name]
			asks = asks || wanted.Sign() > 0 || limit.Sign() > 0
		}
		guaranteed = guaranteed && guaranteeGaps(r) == ""
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

// WhyNotGuaranteed names the containers and the values that keep a pod from that class.
func WhyNotGuaranteed(pod *corev1.Pod) string {
	const listed = 3
	var causes []string
	add := func(who string, r corev1.ResourceRequirements) {
		if gaps := guaranteeGaps(r); gaps != "" {
			causes = append(causes, who+" "+gaps)
		}
	}
	if HasPodResources(pod) {
		add("spec.resources", *pod.Spec.Resources)
	} else {
		for i := range pod.Spec.InitContainers {
			add("init container "+pod.Spec.InitContainers[i].Name, pod.Spec.InitContainers[i].Resources)
		}
		for i := range pod.Spec.Containers {
			add("container "+pod.Spec.Containers[i].Name, pod.Spec.Containers[i].Resources)
		}
	}
	switch {
	case len(causes) == 0:
		return "its status.qosClass says so"
	case len(causes) > listed+1:
		causes = append(causes[:listed], fmt.Sprintf("%d more containers fall short too", len(causes)-listed))
	}
	return strings.Join(causes, "; ")
}

// guaranteeGaps says how r falls short of Guaranteed. It returns "" if it does not.
func guaranteeGaps(r corev1.ResourceRequirements) string {
	var gaps, unlimited []string
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if wanted, limit := request(r, name), r.Limits[name]; limit.Sign() <= 0 {
			unlimited = append(unlimited, string(name))
		} else if wanted.Cmp(limit) != 0 {
			gaps = append(gaps, fmt.Sprintf("requests %s %s with a limit of %s", name, wanted.String(), limit.String()))
		}
	}
	if len(unlimited) > 0 {
		gaps = append(gaps, "has no "+strings.Join(unlimited, " or ")+" limit")
	}
	return strings.Join(gaps, " and ")
}

// HasPodResources reports whether the pod sets pod-level resources. The kubelet
// pins neither the CPUs nor the memory of such a pod.
func HasPodResources(pod *corev1.Pod) bool {
	if pod.Spec.Resources == nil {
		return false
	}
	for _, list := range []corev1.ResourceList{pod.Spec.Resources.Requests, pod.Spec.Resources.Limits} {
		for name := range list {
			if name == corev1.ResourceCPU || name == corev1.ResourceMemory || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
				return true
			}
		}
	}
	return false
}

// WhyShared says why the pod's container gets no exclusive CPUs under the static
// policy. It returns "" for one that does.
func WhyShared(pod *corev1.Pod, container string) string {
	if HasPodResources(pod) {
		return "the pod sets pod-level resources"
	}
	if class := QOSClass(pod); class != corev1.PodQOSGuaranteed && annotated(pod.Annotations[ContainerCPUsPrefix+container], true) {
		return "in a " + string(class) + " pod it needs whole, equal CPU requests and limits, and the setting allowBurstableExclusiveCPUs on a node with cgroup v2"
	} else if class != corev1.PodQOSGuaranteed {
		return "the pod is " + string(class) + ", not Guaranteed: " + WhyNotGuaranteed(pod)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if cpus := request(c.Resources, corev1.ResourceCPU); c.Name == container && wholeCPUs(cpus) == 0 {
			return "its CPU request " + cpus.String() + " is no whole number"
		}
	}
	if annotated(pod.Annotations[PlaceholderAnnotation], true) {
		return "the pod is a placeholder"
	}
	if annotated(pod.Annotations[ContainerCPUsPrefix+container], false) {
		return "it declines exclusive CPUs with " + ContainerCPUsPrefix + container
	}
	if Annotate(placement.Container{Name: container, CPUs: 1}, pod.Annotations).CPUs == 0 {
		return "the pod declines exclusive CPUs with " + ExclusiveCPUsAnnotation
	}
	return ""
}

// MayBePinned reports whether any container of the pod could get CPUs or memory nodes.
func MayBePinned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(Demand(pod).Containers, func(c placement.Container) bool { return c.CPUs > 0 || len(c.Memory) > 0 })
}
