package compare

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	theirs "k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/state"

	facts "stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/state"
	"stowage.dev/stowage/numa"
)

func TestMemoryCheckpointHasTheKubeletsChecksum(t *testing.T) {
	machine := &numa.Machine{Nodes: []numa.Node{{ID: 0, MemoryBytes: 1 << 30}, {ID: 1, MemoryBytes: 1 << 30}}}
	ours := facts.NewMemoryState(machine, facts.Config{})
	for _, nextPod := range []string{"first", "second", "third"} {
		var read theirs.MemoryManagerCheckpointV1
		read.Entries = theirs.ContainerMemoryAssignments{} // as the kubelet does before it reads
		if err := read.UnmarshalCheckpoint(ours.Marshal()); err != nil {
			t.Fatal(err)
		}
		got := read.Checksum
		if _, err := read.MarshalCheckpoint(); err != nil || got != read.Checksum {
			t.Errorf("with %d pods the checksum is %d, and the kubelet's is %d (%v)", len(read.Entries), got, read.Checksum, err)
		}
		ours.Add(nextPod, "app", state.Block{NUMAAffinity: []int{0, 1}, Type: corev1.ResourceMemory, Size: 600 << 20})
	}
}
