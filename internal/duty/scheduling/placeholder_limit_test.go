package scheduling

import (
	"context"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/numa"
)

func nodeOf16() *corev1.Node {
	all := corev1.ResourceList{corev1.ResourceCPU: *milliCPUs(16000)}
	return &corev1.Node{Status: corev1.NodeStatus{Capacity: all, Allocatable: all}}
}

const command, header, editedFile = "/usr/bin/kubelet\x00--config=/kubelet.yaml\x00", "kind: KubeletConfiguration\n", "proc/1/root/kubelet.yaml"

// hostWith has a kubelet whose file has gained edit since its start.
func hostWith(t *testing.T, online, edit string) (fstest.MapFS, *settings.Snapshot) {
	root := fstest.MapFS{"proc/42/cmdline": {Data: []byte(command)}, "kubelet.yaml": {Data: []byte(header)}, editedFile: {Data: []byte(header + edit)}}
	running, err := kubelet.Live(root)
	if err != nil {
		t.Fatal(err)
	}
	return root, &settings.Snapshot{Host: settings.Host{Kubelet: running, Machine: &numa.Machine{Online: cpuset.MustParse(online)}}}
}

func TestOnlyAnEditOfTheKubeletsAllocatableStartsAPass(t *testing.T) {
	for edit, want := range map[string]int{"": 0, "maxPods: 50": 0, "reservedSystemCPUs: 0-1": 1, "cpuManagerPolicy: static": 1} {
		synctest.Test(t, func(t *testing.T) {
			root, s := hostWith(t, "0-15", "")
			d := &Duty{Deps: Deps{Root: root, Settings: func() (*settings.Snapshot, <-chan struct{}) { return s, nil }}, nodeChanged: notify.NewTrigger()}
			d.limitForRestart(3000, s, nodeOf16(), nil)
			root[editedFile].Data = []byte(header + edit)
			ctx, cancel := context.WithTimeout(t.Context(), kubeletPeriod+time.Millisecond)
			defer cancel()
			if err := d.watchKubeletFiles(ctx); err != nil || len(d.nodeChanged) != want {
				t.Errorf("%q started %d passes (%v)", edit, len(d.nodeChanged), err)
			}
		})
	}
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
		root, s := hostWith(t, tt.online, tt.file)
		d := &Duty{Deps: Deps{Root: root}}
		if tt.newFlag != "" {
			delete(root, "proc/42/cmdline")
			root["proc/43/cmdline"] = &fstest.MapFile{Data: []byte(command + tt.newFlag)}
			d.endedKubelet.Store(s.Kubelet)
		}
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
			if got, lasts := d.limitForReplacement(sizing{3000, 16000}, others); got != want || (lasts == replacementTime) != (want < 3000) {
				t.Errorf("%s: got %d for %s, want %d", when, got, lasts, want)
			}
		}
		daemon.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		workload.DeletionTimestamp = new(metav1.Now())
		expect("while only a workload ends", 3000, workload, daemon)
		daemon.DeletionTimestamp = new(metav1.Now())
		expect("while the pod ends", 1000, workload, daemon)
		time.Sleep(replacementTime - time.Second)
		expect("before the next is bound", 1000, workload)
		time.Sleep(replacementTime)
		expect("afterwards", 3000, workload)
	})
}
