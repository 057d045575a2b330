package kubelet

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/kubelet/state"
	"stowage.dev/stowage/numa"
)

// The checkpoints in the kubelet's folder. It does not start on one of another policy than its own.
const (
	CPUCheckpoint    = "cpu_manager_state"
	MemoryCheckpoint = "memory_manager_state"
)

// Policies returns the policy that each checkpoint must name, by its file.
func (c Config) Policies() map[string]string {
	return map[string]string{CPUCheckpoint: c.CPUManagerPolicy, MemoryCheckpoint: c.MemoryManagerPolicy}
}

// PolicyOf returns the policy that either checkpoint names, or "".
func PolicyOf(checkpoint []byte) string {
	var head struct {
		Policy string `json:"policyName"`
	}
	_ = json.Unmarshal(unwrap(checkpoint), &head) // a damaged one names none
	return head.Policy
}

// MemoryKind names pages of a size, where 0 is ordinary memory.
func MemoryKind(pageBytes int64) corev1.ResourceName {
	if pageBytes == 0 {
		return corev1.ResourceMemory
	}
	return corev1.ResourceName(corev1.ResourceHugePagesPrefix + resource.NewQuantity(pageBytes, resource.BinarySI).String())
}

// NewMemoryState returns that of a static kubelet with these settings and no pods. The kubelet checks every number in it.
func NewMemoryState(machine *numa.Machine, c Config) state.MemoryManagerCheckpoint {
	nodes := state.NUMANodeMap{}
	for _, node := range machine.Nodes {
		entry := &state.NUMANodeState{MemoryMap: map[corev1.ResourceName]*state.MemoryTable{}, Cells: []int{node.ID}}
		add := func(kind corev1.ResourceName, total, inHugePages int64) {
			var reserved int64
			for _, reservation := range c.ReservedMemory {
				if amount, err := resource.ParseQuantity(string(reservation.Limits[string(kind)])); err == nil && reservation.NUMANode == node.ID {
					reserved = amount.Value()
				}
			}
			free := uint64(max(total-reserved-inHugePages, 0))
			entry.MemoryMap[kind] = &state.MemoryTable{TotalMemSize: uint64(total), SystemReserved: uint64(reserved), Allocatable: free, Free: free}
		}
		var huge int64
		for _, pool := range node.HugePages {
			add(MemoryKind(pool.PageBytes), pool.PageBytes*pool.Count, 0)
			huge += pool.PageBytes * pool.Count
		}
		add(corev1.ResourceMemory, node.MemoryBytes, huge)
		nodes[node.ID] = entry
	}
	return state.MemoryManagerCheckpoint{PolicyName: "Static", MachineState: nodes, Entries: state.ContainerMemoryAssignments{}}
}

// unwrap returns a checkpoint in the flat format. From 1.37 its field "data" is authoritative.
func unwrap(checkpoint []byte) []byte {
	var wrapper struct {
		Data string `json:"data"`
	}
	if err := json.Unmarshal(checkpoint, &wrapper); err == nil && wrapper.Data != "" {
		return []byte(wrapper.Data)
	}
	return checkpoint
}
