package nodetest

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	helpers "k8s.io/component-helpers/resource"

	"stowage.dev/stowage/internal/workload"
)

// Pod is a pod in the API and in the runtime.
type Pod struct {
	workload.Sandbox
	// Spec is replaced at each change, as by a watch.
	Spec *corev1.Pod
	// Runs holds each container's runs, the latest last.
	Runs map[string][]*Run
	// Orphan is true once it was deleted by force: the API has forgotten it, and it runs until Remove.
	Orphan   bool
	LowLevel LowLevel
}

// Container returns one whose requests equal its limits.
func Container(name string, milliCPU int64) corev1.Container {
	sizes := corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI), corev1.ResourceMemory: resource.MustParse("64Mi")}
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: sizes, Limits: sizes}}
}

// ResourcesFor returns what the kubelet sends to the runtime for a container.
func ResourcesFor(spec *corev1.Container) workload.Resources {
	return resourcesFor(spec.Resources.Limits)
}

func resourcesFor(limits corev1.ResourceList) workload.Resources {
	milli := limits.Cpu().MilliValue()
	return workload.Resources{Shares: uint64(max(2, milli*1024/1000)), Quota: milli * period / 1000, Period: period, MemoryLimit: limits.Memory().Value()}
}

// Edit changes a copy of the API object.
func (p *Pod) Edit(change func(*corev1.Pod)) *Pod {
	p.Spec = p.Spec.DeepCopy()
	change(p.Spec)
	return p
}

// SpecOf returns a container of the API object, or an empty one as for an ephemeral container.
func (p *Pod) SpecOf(name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{p.Spec.Spec.InitContainers, p.Spec.Spec.Containers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return &corev1.Container{}
}

// Latest returns a container's last run, or nil.
func (p *Pod) Latest(name string) *Run {
	if runs := p.Runs[name]; len(runs) > 0 {
		return runs[len(runs)-1]
	}
	return nil
}

// Running returns the runs of the containers, init containers aside, that have a process.
func (p *Pod) Running() (all []*Run) {
	for _, spec := range p.Spec.Spec.Containers {
		if r := p.Latest(spec.Name); r != nil && r.State == workload.Running {
			all = append(all, r)
		}
	}
	return all
}

// SortedPods returns the pods in the order of their UIDs.
func (n *Node) SortedPods() (all []*Pod) {
	for _, uid := range slices.Sorted(maps.Keys(n.Pods)) {
		all = append(all, n.Pods[uid])
	}
	return all
}

// Spec returns a pod's API object, or nil.
func (n *Node) Spec(uid string) *corev1.Pod {
	if p := n.Pods[uid]; p != nil && !p.Orphan {
		return p.Spec
	}
	return nil
}

// Bind gives the node a pod whose containers are named a, b and so on. The first pod of a name has that as its UID.
func (n *Node) Bind(name string, qos workload.QoS, milliCPU ...int64) *Pod {
	uid := name
	if n.uids[name] {
		uid += "-" + n.NextID()
	}
	p := &Pod{LowLevel: n.LowLevel, Runs: map[string][]*Run{}, Spec: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(uid), Generation: 1},
		Status:     corev1.PodStatus{QOSClass: corev1.PodQOSClass(qos)},
	}}
	p.Pod = workload.Pod{UID: uid, Namespace: metav1.NamespaceDefault, Name: name, QoS: qos}
	for i, milli := range milliCPU {
		p.Spec.Spec.Containers = append(p.Spec.Spec.Containers, Container(string(rune('a'+i)), milli))
	}
	n.uids[name], n.Pods[uid] = true, p
	return p
}

// RunSandbox makes a pod's cgroup and a new sandbox.
func (n *Node) RunSandbox(p *Pod) {
	p.ID, p.Ready = n.NextID(), true
	n.mkdir(n.PodDir(p))
	n.sizePod(p)
	n.spawn(p, p.ID)
	sandbox := p.Sandbox
	n.Deliver(func() { n.Plugin.SandboxStarted(n.t.Context(), sandbox) })
}

func (n *Node) sizePod(p *Pod) {
	n.Kernel.must(n.writeLimits(n.PodDir(p), resourcesFor(helpers.PodLimits(p.Spec, helpers.PodResourcesOptions{}))))
}

// MarkRunning has the status say that the kubelet has started the pod as it is.
func (p *Pod) MarkRunning() {
	p.Edit(func(pod *corev1.Pod) {
		pod.Status.Phase, pod.Status.ObservedGeneration = corev1.PodRunning, pod.Generation
	})
}

// Resize changes a container's CPUs in the spec, and tries once to apply that. After an error the resize stays in progress.
func (n *Node) Resize(p *Pod, name string, milliCPU int64) error {
	inProgress := func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizeInProgress }
	p.Edit(func(pod *corev1.Pod) {
		*p.SpecOf(name) = Container(name, milliCPU)
		pod.Generation++
		pod.Status.ObservedGeneration = pod.Generation
		pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, inProgress), corev1.PodCondition{Type: corev1.PodResizeInProgress})
	})
	n.sizePod(p)
	if err := n.Change(p, p.Latest(name), ResourcesFor(p.SpecOf(name))); err != nil {
		return err
	}
	p.Edit(func(pod *corev1.Pod) { pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, inProgress) })
	return nil
}

// Remove ends a pod that is deleted.
func (n *Node) Remove(p *Pod) {
	p.Edit(func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) })
	for _, name := range slices.Sorted(maps.Keys(p.Runs)) {
		n.Exit(p, name, false)
	}
	sandbox := p.Sandbox
	n.Deliver(func() { n.Plugin.SandboxStopped(sandbox) })
	n.rmdir(n.ScopeDir(p, p.ID))
	n.rmdir(n.PodDir(p))
	delete(n.Pods, p.UID)
}
