package scheduling

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// twoNodes has 3 CPUs to grant on its first NUMA node and 4 on its second.
func twoNodes(t *testing.T, policy placement.TopologyPolicy) *placement.State {
	t.Helper()
	machine := numatest.Spec{Sockets: 2, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 4, Threads: 1}.Machine()
	state, err := placement.New(machine, placement.Policy{Static: true, Reserved: cpuset.Of(0), Topology: placement.Topology{Policy: policy}})
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func pinned(name, cpus string, requests bool) *corev1.Pod {
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus), corev1.ResourceMemory: resource.MustParse("1Mi")}
	if requests {
		size[Resource] = resource.MustParse(cpus)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Spec.Containers = []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: size, Limits: size}}}
	return pod
}

func TestOffer(t *testing.T) {
	deleted, finished := pinned("deleted", "2", true), pinned("finished", "4", true)
	deleted.DeletionTimestamp, finished.Status.Phase = new(metav1.Now()), corev1.PodSucceeded
	for name, tt := range map[string]struct {
		running, bound    []*corev1.Pod
		capacity, largest int
	}{
		"an empty node":                {nil, nil, 4, 4},
		"a running pod":                {[]*corev1.Pod{pinned("a", "4", true)}, nil, 7, 3},
		"one that has yet to start":    {nil, []*corev1.Pod{pinned("a", "4", true)}, 7, 3},
		"one that does not request it": {[]*corev1.Pod{pinned("a", "4", false)}, nil, 3, 3},
		"one that does not fit":        {nil, []*corev1.Pod{pinned("a", "5", true)}, 9, 4},
		"a finished one":               {[]*corev1.Pod{finished}, nil, 4, 4},
		"a deleted one":                {[]*corev1.Pod{deleted}, nil, 4, 4},
		"one that has stopped":         {[]*corev1.Pod{pinned("stopped", "2", true)}, nil, 4, 4},
		"never less than is requested": {[]*corev1.Pod{deleted, pinned("stopped", "4", true)}, nil, 6, 1},
	} {
		state := twoNodes(t, placement.TopologySingleNode)
		for _, pod := range tt.running {
			if _, err := state.Place(workload.Demand(pod)); err != nil {
				t.Fatal(err)
			}
		}
		capacity, largest := Offer(state, slices.Concat(tt.running, tt.bound), func(uid string) bool { return uid == "stopped" })
		if int(capacity) != tt.capacity || largest != tt.largest {
			t.Errorf("%s: the capacity is %d and the largest grant %d, want %d and %d", name, capacity, largest, tt.capacity, tt.largest)
		}
	}
}

func TestTheLargestGrantLeavesNoSmallerOneOut(t *testing.T) {
	for policy, want := range map[placement.TopologyPolicy]int{placement.TopologyNone: 5, placement.TopologyRestricted: 3} {
		state := twoNodes(t, policy)
		state.Adopt(workload.Demand(pinned("a", "2", false)), []placement.Grant{{Container: "c", CPUs: cpuset.Of(4, 5)}})
		if got := state.LargestGrant(); got != want {
			t.Errorf("%s: got %d, want %d", policy, got, want)
		}
	}
}
