package grants

import (
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// The reasons why a pod's containers cannot be given CPUs at all.
const (
	ReasonSandboxed     = "SandboxedRuntime"
	ReasonUnknownLayout = "UnknownCgroupLayout"
)

// layoutRefusal says why a grant would not hold for p, or returns nil.
func (p *pod) layoutRefusal() *placement.Refusal {
	runtime := "its runtime"
	if p.handler != "" {
		runtime += " " + p.handler
	}
	switch p.layout {
	case workload.Sandboxed:
		return &placement.Refusal{Reason: ReasonSandboxed, Message: runtime + " runs the whole pod in one sandbox, which a container's cpuset does not confine; use a runtime such as runc or crun"}
	case workload.UnknownLayout:
		return &placement.Refusal{Reason: ReasonUnknownLayout, Message: runtime + " runs it outside its own cgroup, where no cpuset can be read back; use a runtime such as runc or crun"}
	}
	return nil
}

// reportLayout records a shortfall for each running container that only its pod's layout keeps from a grant.
func (m *Manager) reportLayout(p *pod, refusal *placement.Refusal) {
	for _, entry := range m.asked(p).Containers {
		if p.containers[entry.Name].live() && (entry.CPUs > 0 || len(entry.Memory) > 0) {
			m.recordProblem(p, Shortfall, entry, refusal)
		}
	}
}
