package migration

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// migrated is a node of two NUMA nodes with 4 CPUs each, whose kubelet had these fields. CPU 0 is reserved.
func migrated(t *testing.T, fields, own string) *settings.Snapshot {
	t.Helper()
	const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncpuManagerPolicy: static\n"
	k, err := kubelet.FromFiles(fstest.MapFS{"k": {Data: []byte(header + "reservedSystemCPUs: '0'\n" + fields)}}, "/k", "")
	file, other := config.Parse("own", []byte(header+own))
	if err := errors.Join(err, other); err != nil {
		t.Fatal(err)
	}
	s, err := settings.Fit(file, settings.Host{Kubelet: k, Machine: numatest.Spec{Sockets: 2, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 4, Threads: 1}.Machine()})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func container(name, cpus string) corev1.Container {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus), corev1.ResourceMemory: resource.MustParse("1Mi")}
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: size, Limits: size}}
}

func pod(name, cpus string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{Containers: []corev1.Container{container("c", cpus)}}}
}

func TestHandBack(t *testing.T) {
	withInit, declines := pod("db", "2"), pod("other", "1")
	withInit.Spec.InitContainers = []corev1.Container{container("init", "1")}
	declines.Annotations = map[string]string{workload.ExclusiveCPUsAnnotation: "false"}
	for name, tt := range map[string]struct {
		kubelet, held string
		pods          []*corev1.Pod
		want          string
	}{
		"a grant":                   {"", "5-6", []*corev1.Pod{pod("db", "2")}, `"defaultCpuSet":"0-4,7","entries":{"db":{"c":"5-6"}}`},
		"a strict reservation":      {"cpuManagerPolicyOptions: {strict-cpu-reservation: 'true'}", "5-6", []*corev1.Pod{pod("db", "2")}, `"defaultCpuSet":"1-4,7"`},
		"a finished init container": {"", "5-6", []*corev1.Pod{withInit}, `{"c":"5-6","init":"5"}`},
		"a pod that declined":       {"", "5-6", []*corev1.Pod{pod("db", "2"), declines}, `"other":{"c":"`},
		"a pod that waits":          {"", "5-6", []*corev1.Pod{pod("db", "2"), pod("big", "6")}, "would fail the pod ns/big"},
		"a stricter kubelet":        {"topologyManagerPolicy: single-numa-node", "3-4", []*corev1.Pod{pod("db", "2")}, "would fail the pod ns/db"},
		"a CPU that it reserves":    {"", "0-1", []*corev1.Pod{pod("db", "2")}, "would move ns/db/c off CPUs 0-1"},
	} {
		s := migrated(t, tt.kubelet, "reservedSystemCPUs: '7'")
		held := map[string]placement.Placement{"db": {Grants: []placement.Grant{{Container: "c", CPUs: cpuset.MustParse(tt.held)}}}}
		back := handBack(s, held, tt.pods)
		checkpoint, _ := json.Marshal(back.cpus)
		if got := cmp.Or(strings.Join(back.Obstacles, "; "), string(checkpoint)); !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}

func TestTakeOver(t *testing.T) {
	view := grants.View{Pods: []grants.Pod{{
		Pod:        workload.Pod{UID: "db", Namespace: "ns", Name: "db", QoS: workload.Guaranteed},
		Containers: []grants.Container{{Container: workload.Container{Name: "c", State: workload.Running}}},
	}}}
	checkpoint := kubelet.CPUState{Grants: map[string]map[string]cpuset.Set{"db": {"c": cpuset.Of(1, 2)}}}
	for _, tt := range []struct{ own, label, want string }{
		{"", "", "Keeps      ns/db/c: CPUs 1-2"},
		{"reservedSystemCPUs: 0-1", "", "Obstacle   Stowage would move ns/db/c off CPUs 1-2"},
		{"mode: observe", "", "Obstacle   the mode is observe"},
		{"disabledDuties: [cpus]", "", "nothing would hold the grants"},
		{"", "kubevirt.io/cpumanager", "Obstacle   KubeVirt"},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{tt.label: "true"}}}
		if got := takeOver(migrated(t, "", tt.own), node, []*corev1.Pod{pod("db", "2")}, view, checkpoint).Describe(); !strings.Contains(got, tt.want) {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}
