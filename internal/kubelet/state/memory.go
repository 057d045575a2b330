// Package state is the stored form of the memory manager's checkpoint.
// The kubelet's checksum covers Go names, so those of this package, its types and their fields are part of the format.
package state

import (
	"encoding/json"
	"hash/fnv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/dump"
)

// MemoryManagerCheckpoint is the whole file.
type MemoryManagerCheckpoint struct {
	PolicyName   string                     `json:"policyName"`
	MachineState NUMANodeMap                `json:"machineState"`
	Entries      ContainerMemoryAssignments `json:"entries,omitempty"`
	Checksum     Checksum                   `json:"checksum"`
}

// Checksum is set by Marshal. A kubelet 1.34 does not start without it.
type Checksum uint64

// NUMANodeMap is keyed by node ID.
type NUMANodeMap map[int]*NUMANodeState

// ContainerMemoryAssignments is keyed by pod UID, then by container name. It must not be nil.
type ContainerMemoryAssignments map[string]map[string][]Block

// NUMANodeState is one NUMA node.
type NUMANodeState struct {
	NumberOfAssignments int                                  `json:"numberOfAssignments"`
	MemoryMap           map[corev1.ResourceName]*MemoryTable `json:"memoryMap"`
	// Cells is the nodes with which it is used together.
	Cells []int `json:"cells"`
}

// MemoryTable is one kind of page on one node, in bytes.
type MemoryTable struct {
	TotalMemSize   uint64 `json:"total"`
	SystemReserved uint64 `json:"systemReserved"`
	Allocatable    uint64 `json:"allocatable"`
	Reserved       uint64 `json:"reserved"`
	Free           uint64 `json:"free"`
}

// Block is what a container holds of one kind of page.
type Block struct {
	NUMAAffinity []int               `json:"numaAffinity"`
	Type         corev1.ResourceName `json:"type"`
	Size         uint64              `json:"size"`
}

// Add gives a container a block, which fills its nodes in their order.
func (c MemoryManagerCheckpoint) Add(uid, container string, block Block) {
	if c.Entries[uid] == nil {
		c.Entries[uid] = map[string][]Block{}
	}
	c.Entries[uid][container] = append(c.Entries[uid][container], block)
	for _, id := range block.NUMAAffinity {
		node := c.MachineState[id]
		node.NumberOfAssignments, node.Cells = node.NumberOfAssignments+1, block.NUMAAffinity
		if table := node.MemoryMap[block.Type]; table != nil {
			taken := min(table.Free, block.Size)
			table.Free, table.Reserved, block.Size = table.Free-taken, table.Reserved+taken, block.Size-taken
		}
	}
}

// Marshal returns the file.
func (c MemoryManagerCheckpoint) Marshal() []byte {
	c.Checksum = 0
	hash := fnv.New32a()
	// The kubelet keeps the checksum's type in another package.
	_, _ = hash.Write([]byte(strings.Replace(dump.ForHash(&c), "(state.Checksum)", "(checksum.Checksum)", 1)))
	c.Checksum = Checksum(hash.Sum32())
	file, _ := json.Marshal(c) // plain numbers and strings cannot fail
	return file
}
