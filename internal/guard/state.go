// Package guard is the small NRI plugin that stands in for the agent at boot and while it is down.
// It keeps the last known fence, and for a limited time has containers that are due a grant wait.
package guard

import (
	"encoding/json"
	"os"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Where the guard keeps its things.
const (
	// Name is that of its link among the runtime's plugins. Its index puts it before the agent.
	Name        = index + "-" + base
	base, index = "stowage-guard", "89"
	// Dir is in the agent's state folder, and holds StateFile.
	Dir       = "guard"
	StateFile = Dir + "/state.json"
	// AgentPresence and Presence are in the agent's run folder. The agent holds the one while its hooks arrive, and a guard the other.
	AgentPresence = "hooks.lock"
	Presence      = "guard.lock"
)

// Version changes only when an older guard must not act on a newer State.
const Version = 1

// State is what the agent leaves for the guard. Without it the guard ends.
type State struct {
	Version int `json:"version"`
	// Reserved is empty unless pods are kept off those CPUs.
	Reserved   cpuset.Set `json:"reserved"`
	CgroupRoot string     `json:"cgroupRoot,omitempty"`
	Grants
	// Critical are the namespaces of critical pods, which are never held. A runtime does not show a pod's priority.
	Critical []string      `json:"critical"`
	Timeout  time.Duration `json:"timeoutNanoseconds"`
}

// Grants says which containers are due a grant.
type Grants struct {
	CPUs           bool `json:"grantsCPUs"`
	AllowBurstable bool `json:"allowBurstable"`
	Memory         bool `json:"pinsMemory"`
}

// GrantsOf returns what a policy grants.
func GrantsOf(policy placement.Policy) Grants {
	return Grants{CPUs: policy.Static, AllowBurstable: policy.AllowBurstable, Memory: policy.Memory.Static}
}

func load(path string) (state State, ok bool) {
	data, err := os.ReadFile(path)
	return state, err == nil && json.Unmarshal(data, &state) == nil && state.Version == Version
}

// IsDue reports whether the agent would give a new container CPUs or memory nodes.
func (g Grants) IsDue(sandbox workload.Sandbox, c workload.Container) bool {
	demand := placement.Container{Name: c.Name}
	if g.CPUs && (sandbox.QoS == workload.Guaranteed || g.AllowBurstable && c.Resources.AsksByName(sandbox.Annotations, c.Name)) {
		demand.CPUs = c.Resources.WholeCPUs()
	}
	if g.Memory && sandbox.QoS == workload.Guaranteed {
		demand.Memory = []placement.Memory{{Bytes: c.Resources.MemoryLimit}}
	}
	demand = workload.Annotate(demand, sandbox.Annotations)
	return demand.CPUs > 0 || demand.Memory != nil
}
