package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/pulls"
)

// TestImagesGateLimits runs the registry checks against the node's containerd, with `gate serve` alone.
func TestImagesGateLimits(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	const socket, file = "/run/gate-under-test.sock", hostStowage + ".yaml"
	configure := func(ctx context.Context, text string) error { return g.WriteFile(ctx, file, []byte(text), 0o600) }
	g.copyStowage()
	g.must(configure(g.ctx, pulls.Settings(1)))
	g.sh("systemd-run --quiet --collect --unit gate-under-test %s gate serve --config %s --listen %s", hostStowage, file, socket)
	g.cleanup(func(ctx context.Context) error {
		_, err := g.Run(ctx, "systemctl stop gate-under-test")
		return err
	})
	dial := func(path string) *grpc.ClientConn {
		conn, err := gateapi.Dial(path, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return g.Dial(ctx, path) }))
		g.must(err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	pulls.Check(t, pulls.Node{
		Runtime: dial("/run/containerd/containerd.sock"), Gate: dial(socket), Configure: configure,
		Serve: func(handler http.Handler) (string, func(), error) {
			stop, err := g.Serve(lab.OtherRegistry, handler)
			return lab.OtherRegistry, stop, err
		},
	})
}

// TestImagesGateByHand is an operator on a node whose kubelet has a --config-dir.
func TestImagesGateByHand(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	g.must(g.Uninstall(g.ctx))
	g.copyStowage()
	g.sh("mkdir /etc/kubernetes/kubelet.d; echo KUBELET_EXTRA_ARGS=--config-dir=/etc/kubernetes/kubelet.d >/etc/default/kubelet; systemctl restart kubelet")
	says := func(g *gateNode, command, want string) {
		g.t.Helper()
		if got := g.sh("%s", command); !strings.Contains(got, want) {
			g.t.Fatalf("%s: got %q, want %q", command, got, want)
		}
	}
	running := func(g *gateNode) string { return g.sh("readlink /proc/%s/exe", g.mainPID("stowage-gate")) }

	g.step("a read-only host and one without systemd are refused", func(g *gateNode) {
		for mounts, want := range map[string]string{
			"mount -o bind,ro /etc/systemd/system /etc/systemd/system":               "is on a read-only filesystem",
			"mount -t tmpfs none /run/systemd; mount -t tmpfs none /usr/lib/systemd": "does not run systemd",
		} {
			says(g, fmt.Sprintf("unshare --mount sh -ec '%s; ! %s gate install 2>&1'", mounts, hostStowage), want)
		}
		g.sh("cmp /root/kubelet-config %s; [ -z \"$(ls /etc/kubernetes/kubelet.d)\" ]; ! ls /etc/systemd/system/stowage* 2>/dev/null", kubeletConfig)
	})
	g.step("a drop-in, and the same again", func(g *gateNode) {
		says(g, hostStowage+" gate install", "calls cross it")
		g.sh("cmp /root/kubelet-config %s", kubeletConfig)
		says(g, hostStowage+" gate install", "already installed")
	})
	kubelet, first := g.mainPID("kubelet"), running(g)
	g.step("an upgrade", func(g *gateNode) {
		g.sh("cp %[1]s %[1]s2; echo >>%[1]s2", hostStowage)
		says(g, hostStowage+"2 gate install", "not restarted")
		if running(g) == first {
			g.t.Error("the old binary still runs")
		}
	})
	g.step("a hung gate is replaced", func(g *gateNode) {
		hung := g.mainPID("stowage-gate")
		g.sh("kill -STOP %s", hung)
		g.startsNewImage("after-hang", true)
		if g.mainPID("stowage-gate") == hung || g.mainPID("kubelet") != kubelet {
			g.t.Errorf("gate %s serves kubelet %s; they were %s and %s", g.mainPID("stowage-gate"), g.mainPID("kubelet"), hung, kubelet)
		}
		g.feedsWatchdog()
	})
	g.step("a broken binary gives way to the previous one", func(g *gateNode) {
		g.sh("cp /bin/false %[1]s.new; mv %[1]s.new %[1]s; kill -9 %s", running(g), g.mainPID("stowage-gate"))
		g.eventually("the previous binary", func() error {
			_, err := g.Run(g.ctx, fmt.Sprintf(`[ "$(readlink /proc/$(systemctl show --value --property MainPID stowage-gate)/exe)" = %s ]`, first))
			return err
		})
	})
	g.step("the node works with the state folder deleted", func(g *gateNode) {
		g.sh("rm -r /var/lib/stowage/gate; kill -9 %s", g.mainPID("stowage-gate"))
		g.startsNewImage("plain-proxy", false)
		if got := running(g); !strings.HasSuffix(got, "systemd-socket-proxyd") || g.mainPID("kubelet") != kubelet {
			g.t.Errorf("%s serves kubelet %s, which was %s", got, g.mainPID("kubelet"), kubelet)
		}
		g.feedsWatchdog()
	})
	g.step("the kubelet starts with the socket deleted", func(g *gateNode) {
		g.sh("rm %[1]s; systemctl restart kubelet; [ -S %[1]s ]", gateapi.DefaultSocket)
	})
	g.step("an install repairs the gate", func(g *gateNode) {
		says(g, hostStowage+" gate install", "not restarted")
		if got := running(g); got != first {
			g.t.Errorf("%s runs, want %s", got, first)
		}
	})
	g.step("uninstall", func(g *gateNode) {
		says(g, hostStowage+" gate uninstall", "is removed")
		g.awaitNoGate()
	})
}

func TestImagesGateAfterReboot(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	g.install(settings("maxParallelImagePulls: 2"), withGate)
	g.eventually("the gate to be installed, and to have the limit", func() error {
		_, err := g.Run(g.ctx, "journalctl -b -t stowage-gate | grep 'limits set' | tail -1 | grep -q parallel=2 && test ! -e /var/lib/stowage/gate/journal.json")
		return err
	})
	g.must(g.Uninstall(g.ctx))
	g.must(g.Reboot(g.ctx))
	g.startsNewImage("rebooted", true)
	if log := g.sh("journalctl -b -t stowage-gate -o cat"); !strings.Contains(log, "parallel=2") {
		t.Errorf("without the agent, the gate has lost its limit:\n%s", log)
	}
	g.copyStowage()
	g.sh("%s gate uninstall", hostStowage)
	g.awaitNoGate()
}

// The node goes down while its kubelet, already pointed at the gate, hangs in its start.
func TestImagesGateRollsBackAfterReboot(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	g.must(g.Uninstall(g.ctx))
	g.copyStowage()
	g.beforeKubeletOnGate("touch /root/stowage-hung; sleep 3600")
	g.sh("systemd-run --quiet --collect %s gate install", hostStowage)
	g.eventually("the kubelet to hang", func() error {
		_, err := g.Run(g.ctx, "test -e /root/stowage-hung")
		return err
	})
	g.must(g.Reboot(g.ctx))
	g.awaitNoGate()
	g.mendKubelet()
	g.startsNewImage("rolled-back", false)
}
