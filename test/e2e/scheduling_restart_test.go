package e2e

import (
	"context"
	"errors"
	"strings"
	"testing"

	"stowage.dev/stowage/test/lab"
)

// With the placeholder's 1999m, the pod would not fit into the 14 CPUs of the restarted kubelet.
func TestSchedulingFailsNoPodWhenAllocatableFallsDuringAFault(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(alignedFile), withPlaceholder)
	n.placeholderRunsWith("1999m")
	fits := unbound("fits", lab.Burstable("13500m"))
	n.start(fits)
	keepsProcess := n.samePIDs(fits)

	lowerAllocatable := func(n *node, fault, repair func()) {
		n.placeholderRunsWith("1999m")
		large := n.placeholderName()
		n.cleanup(func(ctx context.Context) error {
			_, err := n.Run(ctx, "sed -i /^reservedSystemCPUs/d "+kubeletConfig+"; systemctl restart kubelet")
			return err
		})
		fault()
		n.sh("systemctl stop kubelet; echo 'reservedSystemCPUs: 0-1' >>%s; systemctl start kubelet", kubeletConfig)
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
		lowerAllocatable(n, func() { n.must(n.StopAPIServer(n.ctx)) }, func() {
			n.eventually("the new kubelet", func() error {
				_, err := n.Run(n.ctx, "busybox wget -qO- http://127.0.0.1:10248/healthz")
				return err
			})
			n.must(n.StartAPIServer(n.ctx))
		})
	})
	n.step("the agent is down", func(n *node) {
		selectNodes := func(ctx context.Context, value string) error {
			_, err := n.Kubectl(ctx, "patch", "daemonset", "-n", lab.Namespace, lab.Release, "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"nowhere":`+value+`}}}}}`)
			return err
		}
		n.cleanup(func(ctx context.Context) error { return selectNodes(ctx, "null") })
		lowerAllocatable(n, func() { n.must(errors.Join(selectNodes(n.ctx, `"here"`), n.WaitNoAgent(n.ctx))) }, func() {})
	})
}
