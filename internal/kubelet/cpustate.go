package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"stowage.dev/stowage/cpuset"
)

// CPUState is the checkpoint of the kubelet's CPU manager.
type CPUState struct {
	Policy string     `json:"policyName"`
	Shared cpuset.Set `json:"defaultCpuSet"`
	// Grants is keyed by pod UID, then by container name.
	Grants map[string]map[string]cpuset.Set `json:"entries,omitempty"`
}

// CPUState reads cpu_manager_state. The error wraps fs.ErrNotExist where there is none.
func (k *Kubelet) CPUState() (CPUState, error) {
	name := path.Join(k.RootDir, CPUCheckpoint)
	data, err := k.ReadFile(name)
	if err != nil {
		return CPUState{}, err
	}
	state, err := ParseCPUState(data)
	return state, at(name, err)
}

// ParseCPUState checks no checksum: the old one hashes the kubelet's private Go types.
func ParseCPUState(data []byte) (CPUState, error) {
	var state CPUState
	if err := json.Unmarshal(unwrap(data), &state); err != nil {
		return CPUState{}, fmt.Errorf("not a CPU manager checkpoint: %w", err)
	}
	if state.Policy == "" {
		return CPUState{}, errors.New("not a CPU manager checkpoint: it names no policy")
	}
	return state, nil
}
