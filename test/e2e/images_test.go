package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/registry"
)

func TestImagesAgeing(t *testing.T) {
	const maxAge = 30 * time.Second
	m := useImages(use(t))
	protected := protectEachKind(m)
	warm := m.offer("warm", m.runnable("warm"), registry.Options{Password: warmPassword})
	m.must(m.Apply(m.ctx, fmt.Sprintf(warmSecret, lab.Namespace, lab.TestRegistry)))
	m.cleanup(func(ctx context.Context) error {
		_, err := m.Kubectl(ctx, "delete", "secret", "warm", "--namespace", lab.Namespace)
		return err
	})
	m.install(m.config(fmt.Sprintf("imageMaximumGCAge: %s\nkeepWarmImages: [{image: %q, shared: true}]", maxAge, warm.Reference), "*/"+m.prefix+"list?d"), "images.pullSecret=warm")
	m.await("warm", true)
	protected["warm"] = imagegc.KeepWarm

	// It is the youngest image, so when it goes, all others are past the maximum age too.
	pulled := time.Now()
	m.pull("unused", m.tiny("unused"))
	var age int64
	for _, killAt := range []int64{4, 12} {
		age = m.awaitImage("unused", "to age", func(img report.Image) bool { return img.AgeSeconds >= killAt }).AgeSeconds
		m.must(m.KillAgent(m.ctx))
	}
	m.await("unused", false)
	removal := removalOf(m, "unused")
	t.Logf("killed last at age %ds; removed at age %s, %s after the pull", age, removal.age, time.Since(pulled).Round(time.Second))
	if removal.age < maxAge || removal.age > maxAge+maxAge/2 || time.Since(pulled) < maxAge {
		t.Errorf("it went at age %s, want %s", removal.age, maxAge)
	}
	if removal.uptime >= removal.age-2*time.Second {
		t.Errorf("the last agent ran for %s, so the earlier ones added nothing to its age of %s", removal.uptime, removal.age)
	}

	all, err := m.images()
	m.must(err)
	for name, want := range protected {
		m.wantPresent(name)
		if got := entryOf(all, m.ref(name)); got.Reason != string(want) || got.Remove {
			t.Errorf("image %s is listed as %+v, want it kept as %s", name, got, want)
		}
	}
	if got := entryOf(all, lab.PauseImage); got.Reason != string(imagegc.Sandbox) {
		t.Errorf("the sandbox image is listed as %+v", got)
	}
	t.Logf("stowage images:\n%s", m.stowage("images"))
	metrics, err := m.AgentGet(m.ctx, "/metrics")
	m.must(err)
	if want := `stowage_images_removed_total{reason="MaximumAge"} 1`; !strings.Contains(metrics, want) {
		t.Errorf("the metrics lack %s", want)
	}
	node, err := m.Node(m.ctx)
	m.must(err)
	if _, ok := node.Labels[report.ImageAgeing.Key()]; !ok {
		t.Errorf("the node has only the labels %v", node.Labels)
	}

	// The pod has no pull secret, so it can start only from the warm copy.
	before := warm.Counts()
	m.start(m.podOf("warm"))
	if after := warm.Counts(); after != before || after.Downloads != 1 {
		t.Errorf("the registry counted %+v before the pod and %+v after", before, after)
	}
}

const warmSecret = `apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: v1
kind: Secret
metadata: {name: warm, namespace: %[1]s}
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"%[2]s": {"username": "user", "password": "` + warmPassword + `"}}}'
`

// protectEachKind returns why each of the images that it makes must stay.
func protectEachKind(m *imageNode) map[string]imagegc.Reason {
	m.offer("exited", m.runnable("exited"), registry.Options{})
	m.offer("volume", m.tiny("volume"), registry.Options{})
	// The pod ends at once, so only its exited container protects these two.
	exited := m.podOf("exited", "test -f /volume/name")
	exited.Spec.RestartPolicy = corev1.RestartPolicyNever
	exited.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: m.ref("volume")}}}}
	exited.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "v", MountPath: "/volume"}}
	// This pod waits for ever for its ConfigMap.
	waiting := m.podOf("waiting")
	missing := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "missing"}}
	waiting.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: missing}}}
	waiting.Spec.Containers[0].VolumeMounts = exited.Spec.Containers[0].VolumeMounts
	m.create(exited, waiting)

	for _, name := range []string{"waiting", "listed", "pinned"} {
		m.pull(name, m.tiny(name))
	}
	m.sh("ctr -n k8s.io images label %s io.cri-containerd.pinned=pinned", m.ref("pinned"))
	m.load("imported")
	m.eventually("the pod to end", func() error {
		if err := m.Refresh(m.ctx, exited); err != nil || exited.Status.Phase != corev1.PodSucceeded {
			return fmt.Errorf("%s: %v (%w)", exited.Status.Phase, exited.Status.ContainerStatuses, err)
		}
		return nil
	})
	return map[string]imagegc.Reason{
		"exited": imagegc.Container, "volume": imagegc.ImageVolume, "waiting": imagegc.Pod,
		"listed": imagegc.KeepList, "pinned": imagegc.Pinned, "imported": imagegc.Imported,
	}
}

// removal is an image's age when it went, and how long that agent had run by then.
type removal struct{ age, uptime time.Duration }

func removalOf(m *imageNode, name string) (r removal) {
	line := regexp.MustCompile(`(?m)^(\S+) .*` + regexp.QuoteMeta(m.ref(name)) + `.*MaximumAge.*unused\W+(\w+)`)
	m.eventually("the removal in the agent's log", func() error {
		log, err := m.Kubectl(m.ctx, "logs", "--timestamps", "--namespace", lab.Namespace, "daemonset/"+lab.Release)
		found := line.FindStringSubmatch(log)
		if found == nil {
			return fmt.Errorf("%s (%w)", log, err)
		}
		began, err := time.Parse(time.RFC3339, strings.Fields(log)[0])
		m.must(err)
		removed, err := time.Parse(time.RFC3339, found[1])
		m.must(err)
		r.uptime = removed.Sub(began)
		r.age, err = time.ParseDuration(found[2])
		return err
	})
	return r
}

// warmPassword is the login to the images that the agent pre-pulls with a Secret.
const warmPassword = "open-sesame"
