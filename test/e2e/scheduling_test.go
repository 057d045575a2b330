package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodestatus "stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

const (
	// withPlaceholder is the chart's default, which the lab overrides.
	withPlaceholder = "placeholder.enabled=true"
	withRoomPolicy  = "exclusiveCPUsPolicy.enabled=true"
	alignedFile     = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-1\n" + strictOption + "topologyManagerPolicy: single-numa-node\n"
	offerPath       = `{.status.allocatable.stowage\.dev/exclusive-cpus}`
	// allocatablePath gives allocatable CPU, what is withheld of it, and the kubelet's own amount if that differs.
	allocatablePath = `{.status.allocatable.cpu} {.metadata.annotations.stowage\.dev/withheld-cpu} {.metadata.annotations.stowage\.dev/kubelet-allocatable-cpu}`
)

// unbound returns a pod for the scheduler to bind.
func unbound(name string, resources corev1.ResourceRequirements) *corev1.Pod {
	pod := lab.Pod(name, lab.Container("c", resources))
	pod.Spec.NodeName = ""
	return pod
}

func (n *node) placeholderName() string {
	n.t.Helper()
	return n.kubectl("get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name=stowage-placeholder", "-o", "jsonpath={.items[0].metadata.name}")
}

func (n *node) placeholderHas(cpus string) {
	n.t.Helper()
	n.placeholderShows("spec.containers", cpus)
}

// placeholderRunsWith also waits for the kubelet, which has then stored the size.
func (n *node) placeholderRunsWith(cpus string) {
	n.t.Helper()
	n.placeholderShows("status.containerStatuses", cpus)
}

func (n *node) placeholderShows(containers, cpus string) {
	n.t.Helper()
	n.eventually("the placeholder's "+containers+" to request "+cpus, func() error {
		got, err := n.Kubectl(n.ctx, "get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name=stowage-placeholder", "-o",
			"jsonpath={.items[*]."+containers+"[0].resources.requests.cpu}")
		return errors.Join(err, unless(got == cpus, "it requests %q", got))
	})
}

// nearlyFill starts a pod of 13.5 CPUs, and returns it with a check that it keeps its process.
func (n *node) nearlyFill() (*corev1.Pod, func(*node)) {
	n.t.Helper()
	fits := unbound("fits", lab.Burstable("13500m"))
	n.start(fits)
	return fits, n.samePIDs(fits)
}

// waitAtMost bounds all further waits together, in place of each.
func (n *node) waitAtMost(limit time.Duration) (cancel context.CancelFunc) {
	n.ctx, cancel = context.WithTimeout(lab.Attended(n.ctx), limit)
	return cancel
}

// leavePending creates a pod that the scheduler would bind the moment that the node offered too much, and returns a check that it has not.
func (n *node) leavePending(name, cpus string) func(*node) {
	n.t.Helper()
	n.create(unbound(name, lab.Burstable(cpus)))
	n.unschedulable(name, "Insufficient cpu")
	return func(n *node) {
		n.t.Helper()
		if n.kubectl("get", "pod", name, "-o", "jsonpath={.spec.nodeName}") != "" {
			n.t.Errorf("%s was bound, beyond the CPUs that pods can use", name)
		}
	}
}

func TestSchedulingWithholdsWhatPodsCannotUse(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	taint := nodestatus.DefaultSettings().StartupTaint
	n.kubectl("taint", "node", lab.NodeName, "--overwrite", taint+"=:NoSchedule")
	n.install(settings(alignedFile), withPlaceholder)
	n.step("the taint goes once the placeholder has its size", func(n *node) {
		n.shows(guestNode, "{.spec.taints}", "")
		if got := n.kubectl("get", "pods", "-n", lab.Namespace, "-o", "jsonpath={.items[*].spec.containers[?(@.name=='placeholder')].resources.requests.cpu}"); got != "1999m" {
			n.t.Errorf("it requests %q", got)
		}
		n.shows(guestNode, conditionPath(report.ExcessAllocatableCondition, "reason"), "PlaceholderWithholds")
	})
	n.step("its size adds nothing to the weight of the Burstable pods", func(n *node) {
		n.placeholderRunsWith("1999m")
		if cgroup := n.process(n.placeholderName(), "placeholder").Cgroup; strings.Contains(cgroup, "burstable") {
			n.t.Errorf("it runs in %s", cgroup)
		}
	})
	tooMuch, fits := unbound("too-much", lab.Burstable("14500m")), unbound("fits", lab.Burstable("13500m"))
	n.create(tooMuch)
	n.unschedulable(tooMuch.Name, "Insufficient cpu")
	n.start(fits)
	n.must(n.Delete(n.ctx, tooMuch))
	n.settle(strictly(nil))
	keepsProcess := n.samePIDs(fits)

	n.step("a wider reservation counts at once, and fails no pod at a restart", func(n *node) {
		n.install(settings(strings.Replace(alignedFile, "0-1", "0-3", 1)), withPlaceholder)
		n.placeholderHas("3999m")
		n.create(unbound("small", lab.Burstable("100m")))
		n.unschedulable("small", "Insufficient cpu")
		n.sh("systemctl restart kubelet")
		n.awaitAdmission(fits)
		keepsProcess(n)
	})
	n.step("the agent's next pod preempts nothing on that oversold node", func(n *node) {
		n.install(settings(strings.Replace(alignedFile, "0-1", "0-3", 1)), withPlaceholder, "podAnnotations.lab/oversold=node")
		keepsProcess(n)
		n.placeholderHas("3999m")
		n.install(settings(alignedFile), withPlaceholder)
		n.placeholderHas("1999m")
	})
	n.step("it blocks no drain", func(n *node) {
		n.cleanup(func(ctx context.Context) error { _, err := n.Kubectl(ctx, "uncordon", lab.NodeName); return err })
		n.placeholderHas("1999m")
		n.kubectl("drain", lab.NodeName, "--ignore-daemonsets", "--force", "--timeout=4m")
		// An autoscaler evicts DaemonSets' pods too before it removes a node.
		placeholder := n.placeholderName()
		n.must(n.Client.CoreV1().Pods(lab.Namespace).EvictV1(n.ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: placeholder}}))
		n.kubectl("wait", "-n", lab.Namespace, "--for=delete", "--timeout=4m", "pod/"+placeholder)
	})
	n.step("it follows hotplug and the mode", func(n *node) {
		n.placeholderHas("1999m")
		n.sh("echo 0 >/sys/devices/system/cpu/cpu15/online")
		n.cleanup(func(ctx context.Context) error {
			_, err := n.Run(ctx, "echo 1 >/sys/devices/system/cpu/cpu15/online")
			return err
		})
		n.placeholderHas("2999m")
		n.sh("echo 1 >/sys/devices/system/cpu/cpu15/online")
		n.placeholderHas("1999m")
		n.install(settings(alignedFile+"mode: observe"), withPlaceholder)
		n.placeholderHas("10m")
		n.shows(guestNode, offerPath, "")
		n.shows(guestNode, allocatablePath, "16  ")
	})
}

// pretendAutoscaler publishes the status of one with a group of two nodes, whose minimum is one.
func (n *node) pretendAutoscaler() (resizeGroup func(int)) {
	status := []string{"configmap", "cluster-autoscaler-status", "-n", "kube-system"}
	const group = "nodeGroups: [{name: lab, health: {cloudProviderTarget: %d, minSize: 1}}]"
	n.kubectl(slices.Concat([]string{"create"}, status, []string{"--from-literal=status=" + fmt.Sprintf(group, 2)})...)
	n.deleteLater(status...)
	return func(size int) {
		n.kubectl(slices.Concat([]string{"patch"}, status, []string{"-p", fmt.Sprintf(`{"data":{"status":"`+group+`"}}`, size)})...)
	}
}

// The agent waits five minutes before it counts a node as unwanted.
func TestSchedulingLetsAnAutoscalerRemoveAnEmptyNode(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	defer n.waitAtMost(18 * time.Minute)()
	resizeGroup := n.pretendAutoscaler()
	n.install(settings(strings.Replace(alignedFile, "0-1", "0-8", 1)), withPlaceholder)
	n.placeholderHas("8999m")
	staysUnbound := n.leavePending("too-much", "7100m")

	n.placeholderRunsWith("10m")
	n.shows(guestNode, allocatablePath, "7 0 16")
	n.step("it goes back while its group is at the minimum", func(n *node) {
		resizeGroup(1)
		n.placeholderRunsWith("8999m")
		n.shows(guestNode, allocatablePath, "16 8999m ")
	})
	resizeGroup(2)
	n.placeholderRunsWith("10m")
	n.shows(guestNode, allocatablePath, "7 0 16")
	n.sh("systemctl restart kubelet")
	fits := unbound("fits", lab.Burstable("6500m"))
	n.start(fits)
	n.placeholderRunsWith("8999m")
	n.shows(guestNode, allocatablePath, "16 8999m ")
	n.awaitAdmission(fits)
	staysUnbound(n)
}

func TestSchedulingBindsOnlyWhereAGrantFits(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.cleanup(func(context.Context) error { return n.forgetRelease() })
	n.install(settings(alignedFile), withPlaceholder, withRoomPolicy)
	n.shows(guestNode, offerPath, "4")
	three := lab.Guaranteed("3", "32Mi")
	n.eventually("the policy", func() error {
		pod, err := n.Client.CoreV1().Pods("default").Create(n.ctx, unbound("probe", three), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return cmp.Or(err, unless(pod != nil && len(pod.Annotations) > 0, "it does not apply"))
	})
	a, b, c, waiter := unbound("a", three), unbound("b", three), unbound("c", three), unbound("waiter", three)
	n.start(a, b, c)
	keepsProcess := n.samePIDs(b)

	n.step("a pod that fits no NUMA node stays unscheduled until a neighbour ends", func(n *node) {
		n.shows(guestNode, offerPath, "11") // 9 requested, and 2 free on the first node
		n.create(waiter)
		n.unschedulable(waiter.Name, "Insufficient stowage.dev/exclusive-cpus")
		if table, err := n.usePlugin()("stowage nodes"); err != nil || !strings.HasSuffix(strings.Join(strings.Fields(table), " "), " 2 0") {
			n.t.Errorf("the plugin prints (%v):\n%s", err, table)
		}
		n.must(n.Delete(n.ctx, a))
		n.must(n.WaitRunning(n.ctx, waiter))
		n.settle(strictly(map[string]int{"b/c": 3, "c/c": 3, "waiter/c": 3}))
		n.resize(b, "c", "cpu", "4")
		n.settle(strictly(map[string]int{"b/c": 4, "c/c": 3, "waiter/c": 3}))

		n.must(n.StopAPIServer(n.ctx))
		n.sh("systemctl restart kubelet")
		n.must(n.StartAPIServer(n.ctx))
		n.awaitAdmission(b)
		keepsProcess(n)

		n.kubectl("create", "priorityclass", "urgent", "--value=1000")
		n.deleteLater("priorityclass", "urgent")
		urgent := unbound("urgent", three)
		urgent.Spec.PriorityClassName = "urgent"
		n.start(urgent)
		if running := n.kubectl("get", "pods", "-o", "name"); strings.Contains(running, "pod/waiter") || !strings.Contains(running, "pod/b") || !strings.Contains(running, "pod/c") {
			n.t.Errorf("only the youngest should have been preempted, and there are %s", running)
		}
	})
	n.step("an uninstall keeps the resource for the pods that request it", func(n *node) {
		out, err := n.HelmCommand(n.ctx, "uninstall", lab.Release).CombinedOutput()
		n.must(err)
		n.must(n.WaitNoAgent(n.ctx))
		n.shows(guestNode, allocatablePath, "16  ")
		found := regexp.MustCompile("`kubectl (patch node [^`]*)`").FindSubmatch(out)
		if found == nil {
			n.t.Fatalf("helm printed no command:\n%s", out)
		}
		n.sh("rm -f /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint; systemctl restart kubelet")
		n.awaitAdmission(b)
		keepsProcess(n)
		n.must(n.Sweep(n.ctx))
		n.kubectl(strings.Fields(strings.ReplaceAll(string(found[1]), "'", ""))...)
		n.shows(guestNode, offerPath, "")
	})
}

func TestSchedulingByTheTopologyPlugin(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	crd, err := fleet.TopologyCRD(n.ctx, n.Store)
	n.must(err)
	n.deleteLater("-f", crd)
	n.kubectl("apply", "-f", crd)
	n.install(settings(alignedFile))
	n.shows(guestNode, conditionPath(report.TopologyCondition, "reason"), "Written")
	done := lab.Pod("done", lab.Container("c", lab.BestEffort(), "true"))
	done.Spec.RestartPolicy = corev1.RestartPolicyNever
	n.create(done)
	n.shows("pod/done", "{.status.phase}", "Succeeded")

	dir, err := n.Store.Tool(n.ctx, parts.SchedulerPlugins)
	n.must(err)
	file := filepath.Join(t.TempDir(), "scheduler.yaml")
	n.must(os.WriteFile(file, fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q}
leaderElection: {leaderElect: false}
profiles:
  - schedulerName: numa
    plugins: {multiPoint: {enabled: [{name: NodeResourceTopologyMatch}]}}
    pluginConfig: [{name: NodeResourceTopologyMatch, args: {cacheResyncPeriodSeconds: 1}}]
`, n.Kubeconfig()), 0o600))
	scheduler := exec.CommandContext(n.ctx, dir+"/scheduler", "--config", file, "--secure-port=0", "--pod-max-in-unschedulable-pods-duration=1s")
	n.must(scheduler.Start())
	t.Cleanup(func() { _ = scheduler.Wait() })

	// The plugin charges a pod to every NUMA node until the fingerprint shows that the object covers it.
	pod := func(name string) *corev1.Pod {
		pod := unbound(name, lab.Guaranteed("3", "32Mi"))
		pod.Spec.SchedulerName = "numa"
		return pod
	}
	n.start(pod("a"))
	n.start(pod("b"))
	n.settle(strictly(map[string]int{"a/c": 3, "b/c": 3}))
}

// fillNUMANodes leaves no NUMA node more than 2 CPUs.
func (n *node) fillNUMANodes() {
	three := lab.Guaranteed("3", "32Mi")
	n.start(lab.Pod("filler", lab.Container("a", three), lab.Container("b", three), lab.Container("c", three)))
}

func TestSchedulingWaitsWhereAnEvictionWouldCost(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(alignedFile + "placementTimeout: 5s"))
	n.fillNUMANodes()
	n.cleanup(n.Sweep)
	ignores := &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}},
	}}}
	// The one that waits comes first, and so would be evicted first.
	for i, policy := range []*batchv1.PodFailurePolicy{nil, ignores} {
		spec := batchv1.JobSpec{PodFailurePolicy: policy}
		spec.Template.Spec = unbound("", lab.Guaranteed("3", "32Mi")).Spec
		n.createJob(fmt.Sprint("job", i), spec)
	}
	n.eventually("an eviction", func() error {
		evicted, err := n.Kubectl(n.ctx, "get", "events", "--field-selector=reason=PlacementTimeout", "-o", "jsonpath={.items[*].involvedObject.name}")
		if strings.Contains(evicted, "job0") {
			t.Fatalf("it evicted %s", evicted)
		}
		return errors.Join(err, unless(strings.Contains(evicted, "job1"), "there is none"))
	})
	n.shows("job/job0", "{.status.active}{.status.failed}", "1")
}
