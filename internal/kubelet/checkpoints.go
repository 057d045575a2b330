package kubelet

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/numa"
)

// The checkpoints in the kubelet's folder. It does not start on one of another policy than its own.
// It accepts those that are written here, which have no checksum.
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

// MemoryState is the checkpoint of the kubelet's memory manager.
type MemoryState struct {
	Policy string              `json:"policyName"`
	Nodes  map[int]*MemoryNode `json:"machineState"`
	// Grants is keyed by pod UID, then by container name.
	Grants map[string]map[string][]MemoryBlock `json:"entries,omitempty"`
}

// MemoryNode is one NUMA node of a MemoryState.
type MemoryNode struct {
	Blocks int                                  `json:"numberOfAssignments"`
	Memory map[corev1.ResourceName]*MemoryTable `json:"memoryMap"`
	// Group is the nodes with which it is used together.
	Group []int `json:"cells"`
}

// MemoryTable is one kind of page on one node, in bytes.
type MemoryTable struct {
	Total          int64 `json:"total"`
	SystemReserved int64 `json:"systemReserved"`
	Allocatable    int64 `json:"allocatable"`
	Reserved       int64 `json:"reserved"`
	Free           int64 `json:"free"`
}

// MemoryBlock is what a container holds of one kind of page.
type MemoryBlock struct {
	Nodes []int               `json:"numaAffinity"`
	Kind  corev1.ResourceName `json:"type"`
	Bytes int64               `json:"size"`
}

// MemoryKind names pages of a size, where 0 is ordinary memory.
func MemoryKind(pageBytes int64) corev1.ResourceName {
	if pageBytes == 0 {
		return corev1.ResourceMemory
	}
	return corev1.ResourceName(corev1.ResourceHugePagesPrefix + resource.NewQuantity(pageBytes, resource.BinarySI).String())
}

// NewMemoryState returns that of a static kubelet with these settings and no pods. The kubelet checks every number in it.
func NewMemoryState(machine *numa.Machine, c Config) MemoryState {
	state := MemoryState{Policy: "Static", Nodes: map[int]*MemoryNode{}, Grants: map[string]map[string][]MemoryBlock{}}
	for _, node := range machine.Nodes {
		entry := &MemoryNode{Memory: map[corev1.ResourceName]*MemoryTable{}, Group: []int{node.ID}}
		add := func(kind corev1.ResourceName, total, inHugePages int64) {
			table := &MemoryTable{Total: total}
			for _, reservation := range c.ReservedMemory {
				if amount, err := resource.ParseQuantity(string(reservation.Limits[string(kind)])); err == nil && reservation.NUMANode == node.ID {
					table.SystemReserved = amount.Value()
				}
			}
			table.Allocatable = total - table.SystemReserved - inHugePages
			table.Free, entry.Memory[kind] = table.Allocatable, table
		}
		var huge int64
		for _, pool := range node.HugePages {
			add(MemoryKind(pool.PageBytes), pool.PageBytes*pool.Count, 0)
			huge += pool.PageBytes * pool.Count
		}
		add(corev1.ResourceMemory, node.MemoryBytes, huge)
		state.Nodes[node.ID] = entry
	}
	return state
}

// Add gives a container a block, which fills its nodes in their order.
func (s MemoryState) Add(uid, container string, block MemoryBlock) {
	if s.Grants[uid] == nil {
		s.Grants[uid] = map[string][]MemoryBlock{}
	}
	s.Grants[uid][container] = append(s.Grants[uid][container], block)
	for _, id := range block.Nodes {
		node := s.Nodes[id]
		node.Blocks, node.Group = node.Blocks+1, block.Nodes
		if table := node.Memory[block.Kind]; table != nil {
			taken := min(table.Free, block.Bytes)
			table.Free, table.Reserved, block.Bytes = table.Free-taken, table.Reserved+taken, block.Bytes-taken
		}
	}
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
