package e2e

import (
	"strings"
	"testing"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

// With the placeholder's 1999m, the pod would not fit into the 14 CPUs of the restarted kubelet.
func TestSchedulingWithoutTheAllocatablePolicy(t *testing.T) {
	onlyInFull(t)
	n := usePrebuilt(t)
	n.install(settings(alignedFile), "placeholder.enabled=true")
	n.placeholderRunsWith("1999m")
	fits := unbound("fits", lab.Burstable("13500m"))
	n.start(fits)
	keepsProcess := n.samePIDs(fits)

	n.step("it goes when the kubelet is restarted at once with a lower allocatable", func(n *node) {
		n.placeholderRunsWith("1999m")
		n.cleanup(n.undoKubeletEdits)
		large := n.placeholderName()
		n.sh(restartReservingTwo)
		// The kubelet may admit by the Node's old allocatable, so a pod that survives does not prove this.
		if n.placeholderHas("10m"); n.placeholderName() == large {
			n.t.Error("the kubelet has started with the large placeholder")
		}
		n.awaitAdmission(fits)
		keepsProcess(n)
	})
	n.step("and when the kubelet becomes static", func(n *node) {
		n.placeholderRunsWith("1999m")
		n.cleanup(n.undoKubeletEdits)
		n.sh("printf 'cpuManagerPolicy: static\\nreservedSystemCPUs: 0-1\\n' >>%s; %s", kubeletConfig, restartWithoutCheckpoints)
		n.awaitAdmission(fits)
		keepsProcess(n)
		n.placeholderHas("200m")
	})
	n.step("it shrinks while a kubelet that will lower allocatable still runs", func(n *node) {
		n.placeholderRunsWith("1999m")
		n.cleanup(n.undoKubeletEdits)
		n.kubectl("rollout", "status", "-n", lab.Namespace, "daemonset/stowage-placeholder")
		n.sh("echo 'reservedSystemCPUs: 0-1' >>%s", kubeletConfig)
		n.placeholderRunsWith("490m")
		n.sh("systemctl restart kubelet")
		n.shows(guestNode, conditionPath(report.ExcessAllocatableCondition, "reason"), "AllocatableFits")
		n.placeholderHas("10m")
		n.awaitAdmission(fits)
		keepsProcess(n)
	})

	lowerAllocatable := func(n *node, fault, repair func()) {
		n.placeholderRunsWith("1999m")
		large := n.placeholderName()
		n.cleanup(n.undoKubeletEdits)
		fault()
		n.sh(restartReservingTwo)
		repair()
		n.shows(guestNode, "{.status.allocatable.cpu}", "14")
		n.awaitAdmission(fits)
		keepsProcess(n)
		// The kubelet may admit by the Node's old allocatable, so a pod that survives is not proof enough.
		if pods := n.kubectl("get", "pods", "-n", lab.Namespace, "-o", "name"); strings.Contains(pods, large) {
			n.t.Error("the kubelet has started with the large placeholder")
		}
	}
	n.step("the API server is down", func(n *node) {
		lowerAllocatable(n, func() { n.must(n.StopAPIServer(n.ctx)) }, n.startAPIServerAfterTheKubelet)
	})
	n.step("the agent is down", func(n *node) {
		lowerAllocatable(n, func() { n.removeAgent() }, func() {})
	})
}
