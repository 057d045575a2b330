package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/lab"
)

// placeholderSucceeds waits until another placeholder is the only one, and has its size.
func (n *node) placeholderSucceeds(old string) {
	n.t.Helper()
	n.kubectl("wait", "-n", lab.Namespace, "--for=delete", "--timeout=4m", "pod/"+old)
	n.placeholderHas("1999m")
}

// With the placeholder's 1999m, the pod would not fit into the 14 CPUs of the restarted kubelet.
func TestSchedulingFailsNoPodOnAnOlderKubelet(t *testing.T) {
	onlyInFull(t)
	n := usePrebuilt(t)
	n.install(settings(alignedFile), withPlaceholder)
	n.placeholderHas("1999m")
	fits, keepsProcess := n.nearlyFill()

	step := func(name string, run func(n *node, placeholder string)) {
		n.step(name, func(n *node) {
			n.placeholderHas("1999m")
			n.shows("-n="+lab.Namespace+" pod/"+n.placeholderName(), "{.status.conditions[?(@.type=='PodResizePending')].reason}", "Deferred")
			staysUnbound := n.leavePending("too-much", "600m")
			run(n, n.placeholderName())
			n.awaitAdmission(fits)
			keepsProcess(n)
			staysUnbound(n)
		})
	}
	step("the kubelet restarts", func(n *node, placeholder string) {
		n.sh("systemctl restart kubelet")
		n.placeholderSucceeds(placeholder)
	})
	step("the placeholder is deleted on a full node", func(n *node, placeholder string) {
		n.start(unbound("rest", lab.Burstable("400m")))
		n.kubectl("delete", "pod", "-n", lab.Namespace, "--wait=false", placeholder)
		n.placeholderSucceeds(placeholder)
	})
	// Each ends with a kubelet that offers 16 CPUs again, once the waiting pod has been deleted.
	lower := func(name, placeholderSize string, restart func(n *node)) {
		step(name, func(n *node, _ string) {
			n.cleanup(func(ctx context.Context) error {
				_, err := n.Kubectl(ctx, "delete", "pod", "too-much")
				return errors.Join(err, n.undoKubeletEdits(ctx))
			})
			restart(n)
			n.shows(guestNode, "{.status.allocatable.cpu}", "14")
			n.placeholderHas(placeholderSize)
		})
	}
	lower("the kubelet becomes static", "200m", (*node).restartAsStatic)
	lower("the agent is down, and the kubelet restarts twice with less", "10m", func(n *node) {
		bringBack := n.removeAgent()
		n.sh(restartReservingTwo)
		n.shows(guestNode, "{.status.allocatable.cpu}", "14")
		n.step("the second time", func(n *node) {
			n.sh("systemctl restart kubelet")
			n.awaitAdmission(fits)
		})
		bringBack()
	})
	lower("the node is reset, and its boot edits the kubelet's file", "10m", func(n *node) {
		n.bootReservingTwo()
		n.process(fits.Name, "c")
		keepsProcess = n.samePIDs(fits)
	})
	n.step("a deleted placeholder goes even without an agent", func(n *node) {
		n.placeholderHas("1999m")
		n.removeAgent()
		n.kubectl("delete", "pod", "-n", lab.Namespace, "--timeout=4m", n.placeholderName())
	})
}

// The agent waits five minutes before it counts a node as unwanted.
func TestSchedulingLetsAnAutoscalerRemoveAnOlderNode(t *testing.T) {
	onlyInFull(t)
	n := usePrebuilt(t)
	defer n.waitAtMost(15 * time.Minute)()
	n.pretendAutoscaler()
	n.install(settings(strings.Replace(alignedFile, "0-1", "0-8", 1)), withPlaceholder)
	n.placeholderHas("8999m")
	staysUnbound := n.leavePending("too-much", "7100m")

	large := "-n=" + lab.Namespace + " pod/" + n.placeholderName()
	n.shows(large, "{.metadata.deletionGracePeriodSeconds} {.spec.containers[0].resources.requests.cpu}", "6 8999m")
	deleted, err := time.Parse(time.RFC3339, n.kubectl(append([]string{"get", "-o", "jsonpath={.metadata.deletionTimestamp}"}, strings.Fields(large)...)...))
	n.must(err)
	n.eventually("an idle successor beside it", func() error {
		got, err := n.Kubectl(n.ctx, "get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name=stowage-placeholder,!kubernetes.io/os", "-o",
			"jsonpath={.items[*].status.containerStatuses[0].resources.requests.cpu}")
		return errors.Join(err, unless(got == "10m", "it requests %q", got))
	})
	n.sh("systemctl restart kubelet")
	// Cluster Autoscaler leaves out a pod 30 s after its grace period.
	n.eventually("the time that Cluster Autoscaler waits", func() error { return unless(time.Since(deleted) > 36*time.Second, "it has not passed") })
	n.shows(large, "{.status.phase}", "Running")
	n.start(unbound("fits", lab.Burstable("6500m")))
	n.placeholderHas("8999m")
	staysUnbound(n)

	n.cleanup(func(context.Context) error { return n.forgetRelease() })
	_, err = n.Helm(n.ctx, "uninstall", lab.Release)
	n.must(errors.Join(err, n.WaitNoAgent(n.ctx)))
	n.placeholderHas("")
}
