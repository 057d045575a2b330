package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
	"stowage.dev/stowage/test/lab/registry"
)

// addRuntime gives containerd a runtime handler, and the cluster a RuntimeClass of the same name.
// files are those of the host that go to the guest, by their path there.
func (n *node) addRuntime(name, table string, files map[string]string) {
	for to, from := range files {
		data, err := os.ReadFile(from)
		n.must(err)
		n.must(n.WriteFile(n.ctx, to, data, 0o755))
	}
	dropIn := "/etc/containerd/conf.d/" + name + ".toml"
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -f "+dropIn+"; systemctl restart containerd")
		return errors.Join(err, n.Client.NodeV1().RuntimeClasses().Delete(ctx, name, metav1.DeleteOptions{}))
	})
	table = strings.ReplaceAll(table, "RUNTIME", "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes."+name)
	n.must(n.WriteFile(n.ctx, dropIn, []byte("version = 4\n"+table), 0o644))
	n.must(n.Apply(n.ctx, fmt.Sprintf("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: %s}, handler: %[1]s}", name)))
	const connections = `stowage_hook_duration_seconds_count{hook="Synchronize"}`
	want := n.agentCount(connections) + 1
	n.sh("systemctl restart containerd")
	n.eventually("the agent to connect again", func() error { return unless(n.agentCount(connections) >= want, "it has not") })
}

// grantResizeAndRelease takes a pod of a runtime class, which may be nil, through all that the CPU duties do.
func (n *node) grantResizeAndRelease(class *string) {
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay), lab.Container("side", lab.Guaranteed("100m", "16Mi")))
	db.Spec.RuntimeClassName = class
	n.start(db)
	want := strictly(map[string]int{"db/c": 2})
	held := n.settle(want)
	if first := n.firstCPUs(db, "c"); !first.Equal(held["db/c"]) {
		n.t.Errorf("it began on CPUs %s, and its grant is %s", first, held["db/c"])
	}
	n.waitHostLacks(held)
	leaf := n.process("db", "c").Cgroup
	waitQuota := func(quota string) {
		n.t.Helper()
		n.eventually("the quota "+quota, func() error {
			have, err := n.ReadFile(n.ctx, leaf+"/cpu.max")
			return errors.Join(err, unless(have == quota+" 100000", "it is %s", have))
		})
	}
	waitQuota("max")
	unchanged, quota := n.samePIDs(db), "200000"
	if !n.Profile().Oldest { // which cannot resize a pod
		n.resize(db, "c", "cpu", "4")
		n.waitApplied(db)
		want.exclusive["db/c"], quota = 4, "400000"
		held = n.settle(want)
		n.waitHostLacks(held)
		waitQuota("max")
	}
	n.waitCountRise("stowage_drift_check_duration_seconds_count", 2)
	events, err := n.Events(n.ctx, db)
	n.must(err)
	for _, event := range events {
		if strings.Contains(event.Reason, "Drift") {
			n.t.Errorf("there was no drift, and the pod has the Event %s", event.Message)
		}
	}
	n.sh("echo 50000 100000 >%s/cpu.max; echo 14-15 >%[1]s/cpuset.cpus", leaf)
	waitQuota("max")
	n.eventually("the cpuset to be repaired", func() error {
		have, err := n.ReadFile(n.ctx, leaf+"/cpuset.cpus")
		return errors.Join(err, unless(have == held["db/c"].String(), "it is %s", have))
	})
	n.stays(want, held)
	n.install(strict + "mode: release\n")
	n.settle(layout{lax: true})
	n.waitHostLacks(nil)
	waitQuota(quota)
	unchanged(n)
}

// Debian's crun refuses a bundle of a later OCI version than it knows, although it reads all that containerd writes.
const crunScript = `#!/bin/sh
for arg; do
	[ "$last" = --bundle ] && sed -i 's/"ociVersion":"[^"]*"/"ociVersion":"1.0.2"/' "$arg/config.json"
	last=$arg
done
exec /usr/bin/crun "$@"
`

// conda-forge's crun is built without systemd, and only under that does crun make a cgroup of its own.
func TestRuntimesCrun(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict + "driftCheckPeriod: 2s\n")
	dir, err := n.Store.Unpacked(n.ctx, "crun", "libyajl2")
	n.must(err)
	const yajl = "/usr/lib/x86_64-linux-gnu/libyajl.so.2"
	n.must(n.WriteFile(n.ctx, "/usr/local/bin/lab-crun", []byte(crunScript), 0o755))
	n.addRuntime("crun", "[RUNTIME]\nruntime_type = 'io.containerd.runc.v2'\n[RUNTIME.options]\nSystemdCgroup = true\nBinaryName = '/usr/local/bin/lab-crun'\n",
		map[string]string{"/usr/bin/crun": dir + "/usr/bin/crun", yajl: dir + yajl})
	n.grantResizeAndRelease(new("crun"))
}

func TestRuntimesGVisor(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	dir, err := n.Store.Tool(n.ctx, parts.GVisor)
	n.must(err)
	n.install(strict)
	n.must(n.WriteFile(n.ctx, "/etc/containerd/runsc.toml", []byte("[runsc_config]\nsystemd-cgroup = 'true'\nnetwork = 'host'\n"), 0o644))
	// The name gives nothing away.
	n.addRuntime("safe", "[RUNTIME]\nruntime_type = 'io.containerd.runsc.v1'\n[RUNTIME.options]\nTypeUrl = 'io.containerd.runsc.v1.options'\nConfigPath = '/etc/containerd/runsc.toml'\n",
		map[string]string{"/usr/local/bin/runsc": dir + "/runsc", "/usr/local/bin/containerd-shim-runsc-v1": dir + "/shim"})
	pod := lab.Pod("sandboxed", lab.Container("c", lab.Guaranteed("2", "256Mi"), "dmesg | head -1; test ! -e /run/stowage; exec sleep inf"))
	pod.Spec.RuntimeClassName = new("safe")
	n.start(pod, lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"))))
	n.eventually("its first line", func() error {
		out, err := n.Logs(n.ctx, pod, "c")
		return errors.Join(err, unless(strings.Contains(out, "gVisor"), "it printed %q", out))
	})
	for range 2 {
		n.waitReport("the reason", func(status report.Status) error {
			c := reported(status, "sandboxed")
			return unless(!c.Exclusive && c.Problem != nil && c.Problem.Reason == "SandboxedRuntime" && status.CPUs.Shared.Len() == 12, "it is %+v beside the pool %s", c, status.CPUs.Shared)
		})
		n.shows(guestNode, conditionPath(report.RuntimeLayoutCondition, "reason"), "SandboxedRuntime")
		n.must(n.KillAgent(n.ctx))
	}
}

func TestRuntimesDropInsMergeAsInTheKubelet(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	const dir = "/etc/kubernetes/dropins"
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -rf /etc/default/kubelet "+dir+"; systemctl restart kubelet")
		return err
	})
	main := n.read(kubeletConfig)
	for i, dropIns := range [][]string{
		{"evictionHard: {memory.available: 101Mi}"},
		{"evictionHard: null", "evictionHard: {nodefs.available: 2%}\nmergeDefaultEvictionSettings: true"},
	} {
		root := fstest.MapFS{"config.yaml": {Data: []byte(main)}}
		for j, text := range append(dropIns, fmt.Sprint("maxPods: ", 100+i)) {
			name, data := fmt.Sprintf("%s/%d.conf", dir, j), []byte("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"+text)
			n.must(n.WriteFile(n.ctx, name, data, 0o644))
			root[name[1:]] = &fstest.MapFile{Data: data}
		}
		ours, err := kubelet.FromFiles(root, "/config.yaml", dir)
		n.must(err)
		n.sh("echo KUBELET_EXTRA_ARGS=--config-dir=%s >/etc/default/kubelet; systemctl restart kubelet", dir)
		var theirs struct{ KubeletConfig kubelet.Config }
		n.eventually("the kubelet's own account", func() error {
			theirs.KubeletConfig = kubelet.Config{}
			text, err := n.Kubectl(n.ctx, "get", "--raw", "/api/v1/nodes/"+lab.NodeName+"/proxy/configz")
			err = cmp.Or(err, json.Unmarshal([]byte(text), &theirs))
			return errors.Join(err, unless(theirs.KubeletConfig.MaxPods == 100+i, "it is from before the restart"))
		})
		for _, signal := range []string{"memory.available", "nodefs.available", "imagefs.available"} {
			if got, want := ours.Config.HardEviction(signal), theirs.KubeletConfig.EvictionHard[signal]; got != want {
				t.Errorf("under %q, %s is read as %q, and the kubelet has %q", dropIns, signal, got, want)
			}
		}
	}
}

// These come last, since each needs a lab of its own.
func TestRuntimesWithOlderNRI(t *testing.T) {
	onlyInFull(t)
	for _, version := range slices.Sorted(maps.Keys(parts.OlderContainerd)) {
		t.Run(version, func(t *testing.T) {
			profile := lab.Standard()
			profile.Containerd = version
			n := useProfile(t, profile)
			n.install(strict + "driftCheckPeriod: 2s\n")
			if runtime := n.kubectl("get", guestNode, "-o", "jsonpath={.status.nodeInfo.containerRuntimeVersion}"); !strings.Contains(runtime, "://"+version) {
				t.Errorf("the node runs %s", runtime)
			}
			n.grantsThrough("NRI")
			if out, _ := n.Stowage(n.ctx, "doctor"); !strings.Contains(out, "the agent is registered") {
				t.Errorf("doctor says:\n%s", out)
			}
			n.grantResizeAndRelease(nil)
		})
	}
}

func TestRuntimesWithTheOldestKubernetes(t *testing.T) {
	onlyInFull(t)
	if !parts.HasConda() {
		t.Skip("Kubernetes 1.30 comes from conda-forge; put micromamba on PATH to run this test")
	}
	profile := lab.Standard()
	profile.Prebuilt, profile.Oldest = true, true
	n := useProfile(t, profile)
	m := useImages(n)
	m.offer("warm", m.tiny("warm"), registry.Options{})
	n.install(strict+"driftCheckPeriod: 2s\nmaxParallelImagePulls: 2\nkeepWarmImages: ["+m.ref("warm")+"]\n", "pullGate.install=auto")
	n.shows(guestNode, "{.status.nodeInfo.kubeletVersion}", "v1.30.3")
	for _, feature := range []report.Feature{report.ExclusiveCPUs, report.PullLimit, report.ImageAgeing} {
		n.shows(guestNode, conditionPath(feature.Key(), "status"), "True")
	}
	n.shows(guestNode, conditionPath(report.ExcessAllocatableCondition, "status"), "True")
	m.await("warm", true)
	n.grantResizeAndRelease(nil)
	_, err := n.Helm(n.ctx, "uninstall", lab.Release)
	n.must(err)
}
