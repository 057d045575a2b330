package scheduling

import (
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/numa"
)

func nodeOf16() *corev1.Node {
	all := corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(16000)}
	return &corev1.Node{Status: corev1.NodeStatus{Capacity: all, Allocatable: all}}
}

func TestThePlaceholderLeavesRoomForARestartedKubelet(t *testing.T) {
	for name, tt := range map[string]struct {
		online, file, newFlag, others string
		want                          int64
	}{
		"no change":            {"0-15", "", "", "15", 3000},
		"a CPU is offline":     {"0-14", "", "", "13", 2000},
		"room all the same":    {"0-15", "reservedSystemCPUs: 0-1", "", "10", 3000},
		"an edited file":       {"0-15", "reservedSystemCPUs: 0-1", "", "13", 1000},
		"the static policy":    {"0-15", "cpuManagerPolicy: static", "", "1", 0},
		"a new kubelet's flag": {"0-15", "", "--reserved-cpus=0-1", "13", 1000},
	} {
		const command, header = "/usr/bin/kubelet\x00--config=/kubelet.yaml\x00", "kind: KubeletConfiguration\n"
		root := fstest.MapFS{"proc/42/cmdline": {Data: []byte(command)}, "kubelet.yaml": {Data: []byte(header)}, "proc/1/root/kubelet.yaml": {Data: []byte(header + tt.file)}}
		running, err := kubelet.Live(root)
		if err != nil {
			t.Fatal(err)
		}
		d := &Duty{Deps: Deps{Root: root}}
		if tt.newFlag != "" {
			delete(root, "proc/42/cmdline")
			root["proc/43/cmdline"] = &fstest.MapFile{Data: []byte(command + tt.newFlag)}
			d.endedKubelet.Store(running)
		}
		s := &settings.Snapshot{Host: settings.Host{Kubelet: running, Machine: &numa.Machine{Online: cpuset.MustParse(tt.online)}}}
		if got := d.limitForRestart(3000, s, nodeOf16(), []*corev1.Pod{pinned("a", tt.others, false)}); got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}

func TestThePlaceholderLeavesRoomForADaemonSetsNextPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, workload, daemon := &Duty{}, pinned("a", "14", false), pinned("proxy", "1", false)
		expect := func(when string, want int64, others ...*corev1.Pod) {
			t.Helper()
			if got := d.limitForReplacement(3000, nodeOf16(), others); got != want {
				t.Errorf("%s: got %d, want %d", when, got, want)
			}
		}
		daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		workload.DeletionTimestamp = new(metav1.Now())
		expect("while only a workload ends", 3000, workload, daemon)
		daemon.DeletionTimestamp = new(metav1.Now())
		expect("while the pod ends", 1000, workload, daemon)
		expect("before the next is bound", 1000, workload)
		time.Sleep(replacementTime)
		expect("afterwards", 3000, workload)
	})
}
