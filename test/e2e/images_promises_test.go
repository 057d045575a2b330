package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/registry"
)

// autoGate is the chart's default, which the lab otherwise switches off.
const autoGate = "pullGate.install=auto"

// The steps share one kubelet, whose collector first runs five minutes after its start.
func TestImagesPromisesHoldByDefault(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	m := useImages(g.node)
	g.registry = m.registry // which has taken over the host
	g.cleanup(func(ctx context.Context) error {
		_, err := g.Run(ctx, "cp -p /root/kubelet-config "+kubeletConfig+"; systemctl restart kubelet")
		return err
	})
	g.sh("printf 'imageGCHighThresholdPercent: 1\\nimageGCLowThresholdPercent: 0\\nimageMinimumGCAge: 1s\\n' >>%s", kubeletConfig)
	g.before = g.sh("%s", footprint)
	kubelet := g.mainPID("kubelet")
	g.install("", autoGate, "images.pullSecret=warm")
	if g.awaitNoGate(); g.mainPID("kubelet") != kubelet {
		t.Error("the kubelet was restarted although nothing asks for the gate")
	}
	g.must(g.Apply(g.ctx, fmt.Sprintf(warmSecret, lab.Namespace, lab.TestRegistry)+"---\n"+fmt.Sprintf(warmSecret, "default", lab.TestRegistry)))
	g.cleanup(func(ctx context.Context) error {
		_, err := g.Kubectl(ctx, "delete", "secret", "--all-namespaces", "--field-selector=metadata.name=warm")
		return err
	})
	install := func(fields string) { g.install(settings(fields), autoGate, "images.pullSecret=warm") }

	// The kubelet spares an image in the pass that first sees it, so these come before its restart.
	m.pull("kept", m.tiny("kept"))
	m.pull("unkept", m.tiny("unkept"))

	g.step("a limit is enough", func(g *gateNode) {
		install("maxParallelImagePulls: 2")
		g.awaitPulls("the limit", func(p report.Pulls) bool { return p.Enforced })
		var pods []*corev1.Pod
		for i := range 5 {
			pod, _ := g.podOfNewImage(fmt.Sprint("p", i), registry.Options{Delay: 3 * time.Second})
			pods = append(pods, pod)
		}
		if g.start(pods...); g.registry.Peak() != 2 {
			g.t.Errorf("the registry saw %d pulls at once", g.registry.Peak())
		}
	})

	private := m.offer("private", m.runnable("private"), registry.Options{Password: warmPassword})
	m.offer("unclaimed", m.tiny("unclaimed"), registry.Options{Password: warmPassword})
	keeps := fmt.Sprintf("maxParallelImagePulls: 2\nimageGCHighThresholdPercent: 100\nkeepImages: [%s, %s/*]\nkeepWarmImages: [%s, %s]",
		strings.TrimSuffix(m.ref("kept"), ":1"), lab.Registry, m.ref("private"), m.ref("unclaimed"))
	install(keeps)

	g.step("only a pod with the Secret runs a private warm image", func(g *gateNode) {
		g.eventually("the warm images", func() error {
			all, err := m.images()
			return errors.Join(err, unless(len(all.Warm) == 2 && all.Warm[0].State == "Present" && all.Warm[1].State == "Present", "%+v", all.Warm))
		})
		refused := func(name, image string) {
			pod := m.podOf("private")
			pod.Name, pod.Spec.Containers[0].Image = name, image
			g.create(pod)
			g.eventually(name+" to be refused the image", func() error {
				err := g.Refresh(g.ctx, pod)
				state := lab.Status(pod, "c").State
				return errors.Join(err, unless(state.Waiting != nil && strings.Contains(state.Waiting.Reason, "ImagePull"), "it is %s", &state))
			})
		}
		refused("by-name", m.ref("private"))
		refused("by-digest", m.lookUp(m.store, "private").GetRepoDigests()[0])
		owner := m.podOf("private")
		owner.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "warm"}}
		if g.start(owner); private.Counts().Downloads != 1 {
			g.t.Errorf("its layer was downloaded %d times", private.Counts().Downloads)
		}
		refused("afterwards", m.ref("private"))
	})

	g.step("a missing binary is repaired at once", func(g *gateNode) {
		kubelet := g.mainPID("kubelet")
		g.sh("rm -r /var/lib/stowage/gate/bin; kill -9 %s", g.mainPID("stowage-gate"))
		g.eventually("the gate to be back", func() error {
			_, err := g.Run(g.ctx, "readlink /proc/$(systemctl show --value -p MainPID stowage-gate)/exe | grep 'stowage-[0-9a-f]*$'; test ! -e /var/lib/stowage/gate/journal.json")
			return err
		})
		if g.mainPID("kubelet") != kubelet {
			g.t.Error("the kubelet was restarted")
		}
		m.await("unclaimed", true)
	})

	g.step("a kept image outlives the kubelet's collection", func(g *gateNode) {
		g.shows(guestNode, conditionPath(report.ImagesKeptCondition, "reason"), "Pinned")
		ctx, cancel := context.WithTimeout(lab.Attended(g.ctx), 6*time.Minute)
		defer cancel()
		g.must(lab.Wait(ctx, "the kubelet's collector", func(context.Context) error { return unless(m.lookUp(m.store, "unkept") == nil, "it has not run") }))
		g.eventually("its pass to end", func() error {
			_, err := g.Run(g.ctx, "journalctl -u kubelet --since=-2min | grep -q 'Image garbage collection failed.*free'")
			return err
		})
		if m.wantPresent("kept", "private", "unclaimed"); private.Counts().Downloads != 1 {
			g.t.Error("the warm image was pulled again")
		}
	})

	g.step("a release leaves no private image open", func(g *gateNode) {
		install(keeps + "\nmode: release")
		g.awaitNoGate()
		m.await("unclaimed", false)
		m.wantPresent("kept", "private")
	})
}
