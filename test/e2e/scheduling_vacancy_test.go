package e2e

import (
	"context"
	"strings"
	"testing"

	"stowage.dev/stowage/test/lab"
)

func TestSchedulingOffersNothingMoreWhileThePlaceholderIsReplaced(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(alignedFile), withPlaceholder)
	n.placeholderRunsWith("1999m")
	fits, keepsProcess := n.nearlyFill()
	staysUnbound := n.leavePending("too-much", "600m")

	replace := func(name string, remove func(*node)) {
		n.step(name, func(n *node) {
			remove(n)
			n.placeholderHas("1999m")
			n.shows(guestNode, allocatablePath, "16 1999m ")
			staysUnbound(n)
		})
	}
	deleteIt := func(n *node) { n.kubectl("delete", "pod", "-n", lab.Namespace, n.placeholderName()) }
	replace("it is deleted", deleteIt)
	replace("its successor has no room", func(n *node) {
		rest := unbound("rest", lab.Burstable("400m"))
		n.start(rest)
		deleteIt(n)
		n.awaitAdmission(rest)
	})
	replace("no successor comes, and the kubelet restarts", func(n *node) {
		bringBack := n.removeDaemon(lab.Release + "-placeholder")
		n.placeholderHas("")
		n.shows(guestNode, allocatablePath, "14 0 16")
		n.sh("systemctl restart kubelet")
		n.awaitAdmission(fits)
		bringBack()
	})
	keepsProcess(n)

	// The shutdown ends the workload too, so the waiting pod is one that would fit the whole node.
	replace("the node shuts down gracefully", func(n *node) {
		n.cleanup(func(ctx context.Context) error {
			_, err := n.Run(ctx, "sed -i /^shutdownGrace/d "+kubeletConfig+"; systemctl mask --now systemd-logind; systemctl restart kubelet")
			return err
		})
		n.sh("systemctl unmask systemd-logind; systemctl start systemd-logind; "+
			"printf 'shutdownGracePeriod: 40s\\nshutdownGracePeriodCriticalPods: 10s\\n' >>%s; systemctl restart kubelet", kubeletConfig)
		n.eventually("the kubelet to delay a shutdown", func() error {
			_, err := n.Run(n.ctx, "systemd-inhibit --list | grep -q kubelet")
			return err
		})
		n.awaitAdmission(fits)
		n.kubectl("delete", "pod", "too-much")
		staysUnbound = n.leavePending("whole-node", "14500m")
		before := n.placeholderName()
		n.must(n.RebootBy(n.ctx, "systemctl reboot"))
		n.shows("pod/"+fits.Name, "{.status.reason}", "Terminated")
		if now := n.kubectl("get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name=stowage-placeholder", "-o", "name"); strings.TrimSpace(now) != "pod/"+before {
			n.t.Fatalf("%s has given way to %s", before, now)
		}
		n.kubectl("wait", "-n", lab.Namespace, "--timeout=4m", "--for=jsonpath={.status.containerStatuses[0].restartCount}=1", "pod/"+before)
	})
}
