package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/image"
	"stowage.dev/stowage/test/lab/registry"
)

const (
	withGate      = "pullGate.install=true"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	// hostStowage is a copy of the binary for an operator's commands on the node.
	hostStowage = "/root/stowage"
	// kubeletFault is a drop-in for the kubelet's unit with which a test breaks it.
	kubeletFault = "/etc/systemd/system/kubelet.service.d/fault.conf"
)

// gateNode is a node on which the gate comes and goes.
type gateNode struct {
	*node
	registry *registry.Registry
	// before is the footprint without a gate.
	before string
}

// footprint lists all that the installer may touch, with the kubelet's files by content.
const footprint = `find /var/lib/kubelet/config.yaml* /etc/kubernetes -type f -exec md5sum {} + -printf '%p %m %u\n' | sort
find /etc/systemd/system /var/lib/stowage /run/stowage -path '*gate*' ! -name gate ! -name failure.json | sort`

// useGate's clean-up does not rely on the installer, so that a failure leaves a working node.
func useGate(n *node) *gateNode {
	g := &gateNode{node: n, registry: registry.New(), before: n.sh("%s", footprint)}
	stop, err := n.Serve(lab.TestRegistry, g.registry)
	n.must(err)
	n.t.Cleanup(stop)
	n.sh("cp -p %s /root/kubelet-config", kubeletConfig)
	n.cleanup(func(ctx context.Context) error {
		if n.t.Failed() {
			if err := n.Uninstall(ctx); err != nil {
				n.t.Log(err)
			}
		}
		_, err := n.Run(ctx, `rm -rf /root/stowage* /var/lib/stowage/gate
if [ -e /etc/systemd/system/kubelet.service.d ] || [ -e /etc/default/kubelet ] || grep -q gate.sock `+kubeletConfig+`; then
	systemctl stop 'stowage-gate*'
	rm -rf /etc/systemd/system/kubelet.service.d /etc/systemd/system/stowage-gate* /etc/systemd/system/*/stowage-gate* /etc/default/kubelet /etc/kubernetes/kubelet.d `+kubeletConfig+`.*
	cp -p /root/kubelet-config `+kubeletConfig+`
	systemctl daemon-reload
	systemctl restart kubelet
fi
rm /root/kubelet-config
ctr -n k8s.io images ls -q | grep '^`+lab.TestRegistry+`/gate-' | xargs -r ctr -n k8s.io images rm`)
		return err
	})
	return g
}

func (g *gateNode) step(name string, run func(g *gateNode)) {
	if !g.node.step(name, func(n *node) { run(&gateNode{n, g.registry, g.before}) }) {
		g.t.FailNow() // each step builds on the last
	}
}

// copyStowage puts the checkout's binary on the node.
func (g *gateNode) copyStowage() {
	artifacts, err := lab.BuildArtifacts()
	g.must(err)
	binary, err := os.ReadFile(artifacts.Binary())
	g.must(err)
	g.must(g.WriteFile(g.ctx, hostStowage, binary, 0o755))
}

// podOfNewImage returns a pod whose image the node has never seen.
func (g *gateNode) podOfNewImage(name string, options registry.Options) (*corev1.Pod, *registry.Image) {
	repository := "gate-" + name + "-" + strings.ToLower(rand.Text()[:6])
	img, err := g.Busybox(g.ctx, image.File{Path: "name", Data: []byte(repository)})
	g.must(err)
	served, err := g.registry.Add(g.ctx, lab.TestRegistry, repository, img, options)
	g.must(err)
	container := lab.Container("c", lab.BestEffort())
	container.Image = served.Reference
	return lab.Pod(name, container), served
}

// startsNewImage shows that the node still pulls and runs, and whether the gate saw the pull.
func (g *gateNode) startsNewImage(name string, throughGate bool) {
	g.t.Helper()
	pod, img := g.podOfNewImage(name, registry.Options{})
	g.start(pod)
	if log := g.sh("journalctl -b -t stowage-gate -o cat"); strings.Contains(log, img.Reference) != throughGate {
		g.t.Errorf("pulled through the gate: want %t; its log:\n%s", throughGate, log)
	}
}

func (g *gateNode) mainPID(unit string) string {
	return g.sh("systemctl show --value --property MainPID %s", unit)
}

// feedsWatchdog waits until systemd hears from the process that serves now.
func (g *gateNode) feedsWatchdog() {
	g.t.Helper()
	const lastHeard = "systemctl show --value --property WatchdogTimestampMonotonic stowage-gate"
	pid, before := g.mainPID("stowage-gate"), g.sh(lastHeard)
	g.eventually("a sign of life", func() error {
		now, err := g.Run(g.ctx, lastHeard)
		return errors.Join(err, unless(now != before, "the last was at %s", now))
	})
	if now := g.mainPID("stowage-gate"); now != pid {
		g.t.Errorf("the watchdog has replaced the working process %s by %s", pid, now)
	}
}

func (g *gateNode) awaitPulls(what string, ok func(report.Pulls) bool) {
	g.t.Helper()
	g.waitReport(what, func(s report.Status) error { return unless(ok(s.Pulls), "%+v, gate %+v", s.Pulls, s.Pulls.Gate) })
}

// awaitNoGate waits until the host is exactly as it was, with a running kubelet.
func (g *gateNode) awaitNoGate() {
	g.t.Helper()
	g.eventually("the host to be as before", func() error {
		now, err := g.Run(g.ctx, "systemctl is-active --quiet kubelet\n"+footprint)
		if err == nil && now != g.before {
			err = fmt.Errorf("it has\n%s\nand had\n%s", now, g.before)
		}
		return err
	})
}

// beforeKubeletOnGate runs a command before each start of a kubelet that is pointed at the gate.
func (g *gateNode) beforeKubeletOnGate(command string) {
	unit := fmt.Sprintf("[Service]\nExecStartPre=/bin/sh -c 'if grep -q gate.sock %s; then %s; fi'\n", kubeletConfig, command)
	g.must(g.WriteFile(g.ctx, kubeletFault, []byte(unit), 0o644))
}

func (g *gateNode) mendKubelet() {
	g.sh("rm %s; rmdir /etc/systemd/system/kubelet.service.d; systemctl daemon-reload", kubeletFault)
}
