package e2e

import (
	"context"
	"path"
	"testing"

	"stowage.dev/stowage/test/lab"
)

const (
	restartReservingTwo = "systemctl stop kubelet; echo 'reservedSystemCPUs: 0-1' >>" + kubeletConfig + "; systemctl start kubelet"
	bootEdit            = "/etc/systemd/system/kubelet.service.d/90-boot-edit.conf"
)

func (n *node) undoKubeletEdits(ctx context.Context) error {
	_, err := n.Run(ctx, "sed -i -e /^reservedSystemCPUs/d -e /^cpuManagerPolicy/d "+kubeletConfig+"; "+restartWithoutCheckpoints)
	return err
}

func (n *node) restartAsStatic() {
	n.sh("printf 'cpuManagerPolicy: static\\nreservedSystemCPUs: 0-1\\n' >>%s; %s", kubeletConfig, restartWithoutCheckpoints)
}

func (n *node) bootReservingTwo() {
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm "+bootEdit+"; systemctl daemon-reload")
		return err
	})
	n.sh(`mkdir -p %s; printf '[Service]\nExecStartPre=sh -c "echo reservedSystemCPUs: 0-1 >>%s"\n' >%s`, path.Dir(bootEdit), kubeletConfig, bootEdit)
	n.must(n.Reboot(n.ctx))
}

func (n *node) startAPIServerAfterTheKubelet() {
	n.eventually("the new kubelet", func() error {
		_, err := n.Run(n.ctx, "busybox wget -qO- http://127.0.0.1:10248/healthz")
		return err
	})
	n.must(n.StartAPIServer(n.ctx))
}

func (n *node) removeAgent() (bringBack func()) {
	bringBack = n.removeDaemon(lab.Release)
	n.must(n.WaitNoAgent(n.ctx))
	return bringBack
}

// removeDaemon leaves the rest of the release as it is. The DaemonSet's pod returns with the step's end at the latest.
func (n *node) removeDaemon(name string) (bringBack func()) {
	selectNodes := func(ctx context.Context, value string) error {
		_, err := n.Kubectl(ctx, "patch", "daemonset", "-n", lab.Namespace, name, "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"nowhere":`+value+`}}}}}`)
		return err
	}
	n.cleanup(func(ctx context.Context) error { return selectNodes(ctx, "null") })
	n.must(selectNodes(n.ctx, `"here"`))
	return func() { n.must(selectNodes(n.ctx, "null")) }
}

// With the placeholder's 1999m, the pod would not fit into the 14 CPUs of the restarted kubelet.
func TestSchedulingFailsNoPodWhenAllocatableFalls(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(alignedFile), withPlaceholder)
	n.placeholderRunsWith("1999m")
	fits, keepsProcess := n.nearlyFill()

	// Each step ends with a kubelet that offers 16 CPUs again.
	lower := func(name, placeholderSize string, restart func(n *node)) {
		n.step(name, func(n *node) {
			n.placeholderRunsWith("1999m")
			n.shows(guestNode, allocatablePath, "16 1999m ")
			n.cleanup(n.undoKubeletEdits)
			staysUnbound := n.leavePending("too-much", "600m")
			restart(n)
			n.shows(guestNode, allocatablePath, "14  ")
			n.placeholderHas(placeholderSize)
			n.awaitAdmission(fits)
			keepsProcess(n)
			staysUnbound(n)
		})
	}
	lower("the kubelet restarts", "10m", func(n *node) { n.sh(restartReservingTwo) })
	lower("the kubelet becomes static", "200m", (*node).restartAsStatic)
	lower("the API server is down", "10m", func(n *node) {
		n.must(n.StopAPIServer(n.ctx))
		n.sh(restartReservingTwo)
		n.startAPIServerAfterTheKubelet()
	})
	lower("the agent is down", "10m", func(n *node) {
		bringBack := n.removeAgent()
		n.sh(restartReservingTwo)
		n.shows(guestNode, allocatablePath, "15999m 1999m 14")
		n.step("and the kubelet restarts again", func(n *node) {
			n.sh("systemctl restart kubelet")
			n.awaitAdmission(fits)
			n.placeholderRunsWith("1999m")
		})
		bringBack()
	})
	lower("pods leave no room for even an idle placeholder", "200m", func(n *node) {
		rest := unbound("rest", lab.Burstable("490m"))
		n.start(rest)
		n.sh(restartReservingTwo)
		n.shows(guestNode, allocatablePath, "14  ")
		n.step("and the kubelet restarts again", func(n *node) {
			n.sh("systemctl restart kubelet")
			n.awaitAdmission(rest)
		})
	})
	lower("the node is reset, and its boot edits the kubelet's file", "10m", func(n *node) {
		n.bootReservingTwo()
		n.process(fits.Name, "c")
		keepsProcess = n.samePIDs(fits)
	})
}
