package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/placement"
)

// The pod annotations that bear on placement. Their values are booleans.
const (
	// ExclusiveCPUsAnnotation set to "false" keeps the pod in the shared pool.
	ExclusiveCPUsAnnotation = "stowage.dev/exclusive-cpus"
	// ContainerCPUsPrefix and a container's name make the key that decides for that container alone. "true" also
	// asks for exclusive CPUs in a Burstable pod, which an operator must allow.
	ContainerCPUsPrefix = "exclusive-cpus.stowage.dev/"
	// FixedCPUsAnnotation set to "true" forbids changes to the CPUs of a running container.
	FixedCPUsAnnotation = "stowage.dev/fixed-cpus"
	// PlaceholderAnnotation set to "true" is for a pod whose requests only keep others away. It gets neither CPUs nor memory nodes.
	PlaceholderAnnotation = "stowage.dev/placeholder"
)

// Demand returns what the pod's spec asks of placement, by the kubelet's rules.
// DeviceNodes and Movable are left to the caller.
func Demand(pod *corev1.Pod) placement.Pod {
	demand := placement.Pod{
		UID:        string(pod.UID),
		Containers: make([]placement.Container, 0, len(pod.Spec.InitContainers)+len(pod.Spec.Containers)),
	}
	pinned := QOSClass(pod) == corev1.PodQOSGuaranteed && !HasPodResources(pod)
	add := func(spec *corev1.Container, role placement.Role) {
		c := placement.Container{
			Name:              spec.Name,
			Role:              role,
			Finished:          role == placement.Init && initFinished(pod, spec.Name),
			RestartsForCPU:    restartsFor(spec, corev1.ResourceCPU),
			RestartsForMemory: restartsFor(spec, corev1.ResourceMemory),
		}
		if pinned {
			c.CPUs = wholeCPUs(request(spec.Resources, corev1.ResourceCPU))
			c.Memory = memoryOf(spec.Resources)
		} else if len(pod.Annotations) > 0 && !HasPodResources(pod) && annotated(pod.Annotations[ContainerCPUsPrefix+c.Name], true) {
			if cpus := request(spec.Resources, corev1.ResourceCPU); cpus.Equal(spec.Resources.Limits[corev1.ResourceCPU]) {
				c.CPUs, c.Burstable = wholeCPUs(cpus), true
			}
		}
		demand.Containers = append(demand.Containers, Annotate(c, pod.Annotations))
	}
	for i := range pod.Spec.InitContainers {
		spec := &pod.Spec.InitContainers[i]
		if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(spec, placement.Sidecar)
		} else {
			add(spec, placement.Init)
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i], placement.App)
	}
	return demand
}

// Annotate returns c as the pod's annotations change it. It ignores a value that is no boolean.
func Annotate(c placement.Container, annotations map[string]string) placement.Container {
	if len(annotations) == 0 {
		return c
	}
	if own := annotations[ContainerCPUsPrefix+c.Name]; annotated(own, false) || !annotated(own, true) && annotated(annotations[ExclusiveCPUsAnnotation], false) {
		c.CPUs = 0
	}
	if annotated(annotations[PlaceholderAnnotation], true) {
		c.CPUs, c.Memory = 0, nil
	}
	c.Frozen = c.Frozen || annotated(annotations[FixedCPUsAnnotation], true)
	return c
}

func annotated(value string, want bool) bool {
	if value == "" {
		return false
	}
	got, err := strconv.ParseBool(value)
	return err == nil && got == want
}

func initFinished(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == name && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

func restartsFor(c *corev1.Container, name corev1.ResourceName) bool {
	return slices.Contains(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
}

// request defaults to the limit, as the API server does.
func request(r corev1.ResourceRequirements, name corev1.ResourceName) resource.Quantity {
	if q, ok := r.Requests[name]; ok {
		return q
	}
	return r.Limits[name]
}

// bounded returns q rounded up, and at most most: a Quantity can exceed an int64.
func bounded(q resource.Quantity, most int64) int64 {
	if q.CmpInt64(most) > 0 {
		return most
	}
	return max(0, q.Value())
}

// wholeCPUs returns 0 for a fractional amount.
func wholeCPUs(q resource.Quantity) int {
	const most = 1 << 24
	cpus := bounded(q, most)
	if cpus < most && cpus*1000 != q.MilliValue() {
		return 0
	}
	return int(cpus)
}

// mostBytes keeps sums of memory inside an int64.
const mostBytes = 1 << 60

// usualMemory is looked up by name. Walking a list and parsing these names would be a sixth of a decision's time.
var usualMemory = [...]struct {
	name corev1.ResourceName
	page int64
}{{corev1.ResourceMemory, 0}, {"hugepages-2Mi", 2 << 20}, {"hugepages-1Gi", 1 << 30}}

// memoryOf returns ordinary memory first, then huge pages by size.
func memoryOf(r corev1.ResourceRequirements) []placement.Memory {
	var memory []placement.Memory
	add := func(page int64, q resource.Quantity) {
		at, seen := slices.BinarySearchFunc(memory, page, func(m placement.Memory, page int64) int { return cmp.Compare(m.PageBytes, page) })
		if !seen && q.Sign() > 0 {
			memory = slices.Insert(slices.Grow(memory, max(0, 2-len(memory))), at, placement.Memory{PageBytes: page, Bytes: bounded(q, mostBytes)})
		}
	}
	for _, list := range [...]corev1.ResourceList{r.Requests, r.Limits} {
		unread := len(list)
		if _, ok := list[corev1.ResourceCPU]; ok {
			unread--
		}
		for i := 0; i < len(usualMemory) && unread > 0; i++ {
			if q, ok := list[usualMemory[i].name]; ok {
				add(usualMemory[i].page, q)
				unread--
			}
		}
		if unread == 0 {
			continue
		}
		for name, q := range list {
			if page, ok := hugePageBytes(name); ok {
				add(page, q)
			}
		}
	}
	return memory
}

func hugePageBytes(name corev1.ResourceName) (int64, bool) {
	size, ok := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix)
	if !ok {
		return 0, false
	}
	page, err := resource.ParseQuantity(size)
	return bounded(page, mostBytes), err == nil && page.Sign() > 0
}

// RuntimeUID returns the UID that the runtime and the cgroups use for pod.
// For a static pod that is not the UID of its mirror in the API.
func RuntimeUID(pod *corev1.Pod) string {
	// Only the kubelet's mirror pods belong to a Node; others could forge the annotation.
	if uid, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Node" {
			return uid
		}
	}
	return string(pod.UID)
}
