package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	resourcehelpers "k8s.io/component-helpers/resource"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/duty/scheduling"
	"stowage.dev/stowage/internal/kubelet/admission"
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

// allocatablePolicy writes to a Node as its kubelet and others do.
func allocatablePolicy(n *node) {
	cluster := fleet.Cluster{Lab: n.Lab}
	agent, err := cluster.AddNode(n.ctx, "held", "v1.37.2")
	n.must(err)
	heartbeat := time.Now()
	report := func(cpus string) error {
		heartbeat = heartbeat.Add(time.Minute)
		return cluster.PatchStatus(n.ctx, "held", fmt.Sprintf(
			`{"capacity":{"cpu":"18"},"allocatable":{"cpu":%q},"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}`, cpus, heartbeat.Format(time.RFC3339)))
	}
	expect := func(after, want string) {
		n.t.Helper()
		if got := n.kubectl("get", "node/held", "-o", "jsonpath="+allocatablePath); got != want {
			n.t.Errorf("after %s: got %q, want %q", after, got, want)
		}
	}
	byAgent := func(withheld, cpus string) {
		n.expectAnswer(agent, request{http.MethodPatch, "/api/v1/nodes/held/status", fmt.Sprintf(
			`{"metadata":{"annotations":{%q:%s}},"status":{"allocatable":{"cpu":%q}}}`, admission.WithheldAnnotation, withheld, cpus)}, "")
	}
	n.must(errors.Join(report("18"), report("16")))
	expect("reports without a placeholder", "16  ")
	byAgent(`"1999m"`, "16")
	for _, c := range [][2]string{{"16", "16 1999m "}, {"18", "16 1999m 18"}, {"15100m", "16 1999m 15100m"}, {"16", "16 1999m "}, {"12", "13999m 1999m 12"}, {"12", "13999m 1999m 12"}} {
		n.must(report(c[0]))
		expect("a report of "+c[0], c[1])
	}
	n.must(cluster.PatchStatus(n.ctx, "held", `{"conditions":[{"type":"Ready","status":"Unknown"}]}`))
	expect("another's write", "13999m 1999m 12")
	byAgent(`"0"`, "7")
	n.must(report("16"))
	expect("the agent has lowered it", "7 0 16")
	byAgent(`"much"`, "7")
	n.must(report("16"))
	expect("a bad annotation", "16 much 16")
}

// statusPolicy reports a placeholder's end, under the policy that an older cluster gets. That has both of its rules.
func statusPolicy(n *node) {
	policy, err := n.Helm(n.ctx, "template", lab.Release, "deploy/chart", "--kube-version=1.35.0", "--show-only=templates/placeholder-status-policy.yaml")
	n.must(err)
	file := filepath.Join(n.t.TempDir(), "policy.yaml")
	n.must(os.WriteFile(file, []byte(policy), 0o600))
	n.kubectl("apply", "-f", file)
	kubelet := rest.CopyConfig(n.REST)
	kubelet.Impersonate = rest.ImpersonationConfig{UserName: "kubelet", Groups: []string{"system:nodes", "system:masters"}}

	const kept = "placeholder keeps its place"
	for i, c := range []struct {
		who              *rest.Config
		deferral         admission.Deferral
		started, deleted bool
		reason, refusal  string
	}{
		{kubelet, admission.Kept, true, false, "PodOSSelectorNodeLabelDoesNotMatch", kept},
		{kubelet, admission.Kept, true, true, "", kept},
		{n.REST, admission.Kept, true, true, "", ""},
		{kubelet, admission.Unattended, true, false, "PodOSSelectorNodeLabelDoesNotMatch", ""},
		{kubelet, admission.Unattended, true, true, "", kept},
		{kubelet, admission.NotDeferred, false, false, "Evicted", kept},
		{kubelet, admission.NotDeferred, false, true, "Evicted", ""},
		{kubelet, admission.NotDeferred, true, false, "Evicted", ""},
		{kubelet, admission.NotDeferred, true, false, "Terminated", kept},
		{kubelet, admission.NotDeferred, true, true, "Terminated", ""},
	} {
		pod := lab.Pod(fmt.Sprint("ending", i), lab.Container("c", lab.BestEffort()))
		pod.Namespace, pod.Spec.NodeName, pod.Labels = lab.Namespace, "held", map[string]string{"app.kubernetes.io/name": "stowage-placeholder"}
		if c.deferral != admission.NotDeferred {
			pod.Labels[admission.DeferralLabel] = string(c.deferral)
		}
		n.must(n.Create(n.ctx, pod))
		path := "/api/v1/namespaces/" + lab.Namespace + "/pods/" + pod.Name + "/status"
		if c.started {
			n.expectAnswer(kubelet, request{http.MethodPatch, path, `{"status":{"phase":"Running","startTime":"2020-01-01T00:00:00Z"}}`}, "")
		}
		if c.deleted {
			n.must(n.Client.CoreV1().Pods(lab.Namespace).Delete(n.ctx, pod.Name, *metav1.NewDeleteOptions(6)))
		}
		end := fmt.Sprintf(`{"status":{"phase":"Failed","reason":%q}}`, c.reason)
		if i == 0 {
			n.eventually("the policy", func() error {
				_, err := n.Kubectl(n.ctx, "patch", "pod", "-n", lab.Namespace, pod.Name, "--subresource=status", "--dry-run=server", "--as=kubelet", "--as-group=system:nodes", "--as-group=system:masters", "-p", end)
				return unless(err != nil && strings.Contains(err.Error(), kept), "the answer is %v", err)
			})
		}
		n.expectAnswer(c.who, request{http.MethodPatch, path, end}, c.refusal)
	}
}
