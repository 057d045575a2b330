// Package chart tests what the Helm chart renders.
package chart

import (
	"flag"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/test/lab/parts"
)

var update = flag.Bool("update", false, "write deploy/stowage.yaml")

func render(t *testing.T, args ...string) (string, error) {
	t.Helper()
	store, err := parts.Open()
	if err != nil {
		t.Fatal(err)
	}
	helm, err := store.Tool(t.Context(), parts.Helm)
	if err != nil {
		t.Fatal(err)
	}
	base := []string{"template", "stowage", "../../deploy/chart", "--namespace=stowage", "--kube-version=1.37.2"}
	return parts.Output(exec.CommandContext(t.Context(), filepath.Join(helm, "helm"), append(base, args...)...))
}

// object renders the template that holds one object, and refuses fields that the API lacks.
func object[T any](t *testing.T, template string, args ...string) (result T) {
	t.Helper()
	text, err := render(t, append(args, "--show-only=templates/"+template)...)
	if err != nil {
		t.Fatal(err)
	}
	if err := yaml.UnmarshalStrict([]byte(text), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func podOf(t *testing.T, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	return object[appsv1.DaemonSet](t, "daemonset.yaml", args...).Spec.Template
}

func fileOf(t *testing.T, args ...string) string {
	t.Helper()
	configMap := object[corev1.ConfigMap](t, "configmap.yaml", args...)
	return configMap.Data["config.yaml"] + string(configMap.BinaryData["config.yaml"])
}

const manifestHead = `# Stowage with the chart's default values and no placeholder, for kubectl apply. Written by "make manifest".
# Put your configuration in the ConfigMap: the agents reload it.
apiVersion: v1
kind: Namespace
metadata:
  name: stowage
  labels:
    pod-security.kubernetes.io/enforce: privileged
`

func TestManifestIsCurrent(t *testing.T) {
	const path = "../../deploy/stowage.yaml"
	// Nothing recomputes a checksum in a plain manifest, and it must suit the oldest cluster.
	objects, err := render(t, "--set=liveReload=true,uninstall.release=false,placeholder.enabled=false")
	if err != nil {
		t.Fatal(err)
	}
	want := manifestHead + objects
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("run make manifest (%v):\n%s", err, diff)
	}
}

func TestPlaceholderByVersion(t *testing.T) {
	const guarded, deferred = "--placeholder --allocatable-policy MutatingAdmissionPolicy", "--placeholder stowage-kept"
	for _, c := range [][3]string{
		{"1.36.0-eks-1", "true", guarded}, {"1.37.2", "true", guarded}, {"1.37.2", "null", guarded}, {"1.37.2", "false", ""},
		{"1.35.9", "null", deferred}, {"1.33.0", "true", deferred}, {"1.32.9", "true", ""},
	} {
		text, err := render(t, "--kube-version="+c[0], "--set=placeholder.enabled="+c[1])
		found := slices.DeleteFunc([]string{"--placeholder", "--allocatable-policy", "stowage-kept", "MutatingAdmissionPolicy"}, func(word string) bool {
			return !strings.Contains(text, word)
		})
		if got := strings.Join(found, " "); err != nil || got != c[2] {
			t.Errorf("%s on %s: got %q (%v), want %q", c[1], c[0], got, err, c[2])
		}
	}
}

func TestFileArrivesUnchanged(t *testing.T) {
	for name, text := range map[string]string{
		"YAML":            "# a comment\nkind: KubeletConfiguration\nreservedSystemCPUs: \"0-1\"\n",
		"no last newline": `{"kind": "KubeletConfiguration"}`,
		"documents":       "---\nkind: InitConfiguration\n---\nkind: KubeletConfiguration\n",
		"blank lines":     "\n  kind: KubeletConfiguration  \n\n\n",
		"blank last line": "kind: KubeletConfiguration\n\n",
		"BOM and CRLF":    "\ufeffkind: KubeletConfiguration\r\n",
		"UTF-16":          "\xff\xfek\x00i\x00n\x00d\x00:\x00",
		"template syntax": "# {{ .Values }}\n",
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config")
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := fileOf(t, "--set-file=config="+path); got != text {
				t.Errorf("got %q, want %q", got, text)
			}
		})
	}
}

func TestMapBecomesAFileThatLoads(t *testing.T) {
	for values, static := range map[string]bool{
		`{}`: false,
		`{"cpuManagerPolicy": "static", "reservedSystemCPUs": 0, "placementTimeout": "1m"}`:                                                      true,
		`{"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1", "cpuManagerPolicy": "static", "reservedSystemCPUs": 0}`: true,
	} {
		file, err := config.Parse("config.yaml", []byte(fileOf(t, "--set-json=config="+values)))
		if err != nil {
			t.Fatalf("%s: %v", values, err)
		}
		settings, err := file.Resolve(nil)
		if err != nil || settings.Static() != static || len(settings.Warnings) > 0 {
			t.Errorf("%s: %+v, %v", values, settings, err)
		}
	}
}

func TestChangedFileRollsOutUnlessReloadIsLive(t *testing.T) {
	for live, rolls := range map[string]bool{"null": true, "false": true, "true": false} {
		before := podOf(t, "--set=config.mode=observe,liveReload="+live)
		after := podOf(t, "--set=config.mode=enforce,liveReload="+live)
		if changed := !cmp.Equal(before, after); changed != rolls {
			t.Errorf("liveReload=%s: the pod changed: %t", live, changed)
		}
	}
}

func TestHostFoldersAreMountedOnceAtTheirOwnPaths(t *testing.T) {
	pod := podOf(t, "--set=host.runtimeSocket=/run/k3s/containerd/containerd.sock,host.nriSocket=/run/k3s/containerd/nri.sock,host.kubeletRoot=/data/kubelet/").Spec
	var got []string
	for _, mount := range pod.Containers[0].VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if volume.HostPath != nil && volume.HostPath.Path == mount.MountPath {
			got = append(got, mount.MountPath)
		}
	}
	want := []string{"/sys/fs/cgroup", "/run/stowage", "/var/lib/stowage", "/run/k3s/containerd", "/run/dbus", "/data/kubelet/plugins_registry", "/data/kubelet/plugins"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheGateIsInstalledOnDemandByDefault(t *testing.T) {
	for value, want := range map[string][]string{
		"logLevel=info":          {"--install-pull-gate=auto"},
		"pullGate.install=auto":  {"--install-pull-gate=auto"},
		"pullGate.install=true":  {"--install-pull-gate"},
		"pullGate.install=false": {},
	} {
		args := object[appsv1.DaemonSet](t, "daemonset.yaml", "--set="+value).Spec.Template.Spec.Containers[0].Args
		if got := slices.DeleteFunc(args, func(arg string) bool { return !strings.Contains(arg, "gate") }); !slices.Equal(got, want) {
			t.Errorf("with %s the agent gets %q, want %q", value, got, want)
		}
	}
}

func TestOptionalValuesReachThePod(t *testing.T) {
	for value, want := range map[string]string{
		"images.pullSecret=warm":        "secretName: warm",
		"apiServer.host=api.example":    "value: api.example",
		"imagePullSecrets[0].name=pull": "name: pull",
		"podLabels.team=nodes":          "team: nodes",
		"podAnnotations.owner=ops":      "owner: ops",
		"profiling=true":                "--profiling",
		"port=9000":                     "--listen=:9000",
		"updateStrategy.type=OnDelete":  "updateStrategy:\n  type: OnDelete\n",
	} {
		for args, present := range map[string]bool{"--set=" + value: true, "--set=logLevel=info": false} {
			text, err := yaml.Marshal(object[appsv1.DaemonSet](t, "daemonset.yaml", args).Spec)
			if err != nil || strings.Contains(string(text), want) != present {
				t.Errorf("%s: want %q present: %t (%v)", args, want, present, err)
			}
		}
	}
}

func TestSchemaRefuses(t *testing.T) {
	for value, want := range map[string]string{
		"livereload=true":                         "livereload",
		"logLevel=verbose":                        "logLevel",
		"host.runtimeSocket=unix:///run/x.sock":   "runtimeSocket",
		"resources.limits.cpu=1":                  "cpu",
		"updateStrategy.rollingUpdate.maxSurge=1": "maxSurge",
	} {
		// The error also quotes the command line.
		if _, err := render(t, "--set="+value); err == nil || strings.Count(err.Error(), want) < 2 {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestQuotaOnlyWhereNeeded(t *testing.T) {
	for args, want := range map[string]bool{
		"--namespace=stowage":               true,
		"--namespace=kube-system":           false,
		"--set=priorityClassName=high":      false,
		"--set=resourceQuota.enabled=false": false,
	} {
		if text, err := render(t, args); err != nil || strings.Contains(text, "kind: ResourceQuota") != want {
			t.Errorf("%s: want a quota: %t (%v)", args, want, err)
		}
	}
}

func TestOlderKubernetesIsRefused(t *testing.T) {
	if _, err := render(t, "--kube-version=1.30.0-eks-1"); err != nil {
		t.Error(err)
	}
	if _, err := render(t, "--kube-version=1.29.15"); err == nil || !strings.Contains(err.Error(), "requires kubeVersion: >=1.30") {
		t.Errorf("got %v", err)
	}
}

// The scheduler binds no two pods with the same port and address to one node.
func TestPodsOfTwoVersionsCanOverlap(t *testing.T) {
	address := func(args ...string) netip.Addr {
		return netip.MustParseAddr(podOf(t, args...).Spec.Containers[0].Ports[0].HostIP)
	}
	now, next, same := address(), address("--set=image.tag=next"), address("--set=minReadySeconds=1")
	if !now.IsLoopback() || next == now || same != now {
		t.Errorf("the address is %s, with a new image %s, and with the same pod %s", now, next, same)
	}
}
