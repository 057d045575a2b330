package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/duty/scheduling"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

// randomPod is Guaranteed with whole CPUs more often than not.
func randomPod(random *rand.Rand) *corev1.Pod {
	pod := unbound("random", lab.BestEffort())
	pod.Spec.Containers = nil
	container := func(name string) corev1.Container {
		resources := lab.Guaranteed([]string{"1", "2", "3000m", "5", "1500m", "100m"}[random.IntN(6)], "32Mi")
		switch random.IntN(24) {
		case 0:
			delete(resources.Limits, corev1.ResourceMemory)
		case 1:
			resources.Requests[corev1.ResourceCPU] = resource.MustParse("10m")
		case 2, 3:
			resources.Requests = nil
		}
		return lab.Container(name, resources)
	}
	for i := range random.IntN(4) {
		init := container(fmt.Sprint("init", i))
		if random.IntN(2) == 0 {
			init.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, init)
	}
	for i := range 1 + random.IntN(3) {
		pod.Spec.Containers = append(pod.Spec.Containers, container(fmt.Sprint("app", i)))
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if random.IntN(3) == 0 {
			pod.Annotations[workload.ContainerCPUsPrefix+c.Name] = []string{"true", "true", "false", "perhaps"}[random.IntN(4)]
		}
	}
	switch random.IntN(12) {
	case 0:
		pod.Annotations[workload.ExclusiveCPUsAnnotation] = "False"
	case 1:
		pod.Spec.Resources = new(lab.Guaranteed("40", "1Gi"))
	}
	return pod
}

// roomPolicy holds what the chart's policy requests to what the agent grants.
func roomPolicy(n *node) {
	admit := func(pod *corev1.Pod) (*corev1.Pod, int) {
		admitted, err := n.Client.CoreV1().Pods(pod.Namespace).Create(n.ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		n.must(err)
		amount := resourcehelpers.PodRequests(admitted, resourcehelpers.PodResourcesOptions{})[scheduling.Resource]
		return admitted, int(amount.Value())
	}
	pair := unbound("pair", lab.Guaranteed("2", "32Mi"))
	pair.Spec.Containers = append(pair.Spec.Containers, lab.Container("other", lab.Guaranteed("1", "32Mi")))
	machine := numatest.Spec{Sockets: 1, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 64, Threads: 1}.Machine()
	for scope, ofPair := range map[string]int{"container": 2, "pod": 3} {
		n.must(fleet.Cluster{Lab: n.Lab}.InstallChart(n.ctx, withRoomPolicy, "exclusiveCPUsPolicy.scope="+scope, fmt.Sprint("exclusiveCPUsPolicy.allowBurstable=", scope == "pod")))
		n.eventually("the policy", func() error { _, got := admit(pair); return unless(got == ofPair, "it requests %d", got) })
		random := rand.New(rand.NewPCG(1, 1))
		for range 150 {
			pod, got := admit(randomPod(random))
			state, err := placement.New(machine, placement.Policy{Static: true, AllowBurstable: scope == "pod", Reserved: cpuset.Of(0)})
			n.must(err)
			placed, err := state.Place(workload.Demand(pod))
			n.must(err)
			want := placed.CPUs().Len()
			if scope == "container" {
				want = slices.MaxFunc(placed.Grants, func(a, b placement.Grant) int { return a.CPUs.Len() - b.CPUs.Len() }).CPUs.Len()
			}
			if got != want {
				n.t.Fatalf("under the scope %s the policy requests %d and the agent grants %d for %v", scope, got, want, pod)
			}
		}
	}
	for name, change := range map[string]func(*corev1.Pod){
		"bound": func(pod *corev1.Pod) { pod.Spec.NodeName = "mine" },
		"DaemonSet": func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "d"}}
		},
		"given a Burstable sidecar afterwards": func(pod *corev1.Pod) {
			first, _ := admit(pod)
			pod.Annotations, pod.Spec.Containers = first.Annotations, append([]corev1.Container{lab.Container("proxy", lab.Burstable("10m"))}, first.Spec.Containers...)
		},
	} {
		pod := pair.DeepCopy()
		change(pod)
		if _, got := admit(pod); got != 0 {
			n.t.Errorf("a pod that is %s requests %d", name, got)
		}
	}
}
