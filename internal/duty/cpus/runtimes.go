package cpus

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// sandboxHandlers matches the usual names of runtimes that run a pod in a virtual machine or on a kernel of its own.
var sandboxHandlers = regexp.MustCompile(`(?i)runsc|gvisor|kata|firecracker`)

// withLayout returns the sandbox with what can be seen of where its pod's processes run. c may be empty.
func (p *Pinner) withLayout(sandbox workload.Sandbox, c workload.Container) workload.Sandbox {
	if sandboxHandlers.MatchString(sandbox.Handler) {
		sandbox.Layout = workload.Sandboxed
		return sandbox
	}
	// A plain sandbox holds only the pause process.
	if leaf, ok := p.Writer.Tree().LeafGroup(sandbox.Pod, sandbox.ID); ok && leaf.Processes() > 1 {
		sandbox.Layout = workload.Sandboxed
		return sandbox
	}
	if c.PID == 0 || c.State != workload.Running {
		return sandbox
	}
	// A process that has ended is in the root cgroup, and shows no layout.
	cgroups, _ := fs.ReadFile(p.Root, fmt.Sprintf("proc/%d/cgroup", c.PID))
	switch text := string(cgroups); {
	case strings.Contains(text, c.ID):
	case strings.Contains(text, sandbox.ID):
		sandbox.Layout = workload.Sandboxed
	case strings.Contains(strings.ReplaceAll(text, "_", "-"), "pod"+sandbox.UID):
		sandbox.Layout = workload.UnknownLayout
	}
	return sandbox
}

// withApplied adds what a container's cgroup holds where the runtime's record may be out of date:
// CRI-O forgets updates when it restarts, and a container whose GPUs a hook injected gets none.
func (p *Pinner) withApplied(pod workload.Pod, c workload.Container) workload.Container {
	leaf, ok := p.Writer.Tree().LeafGroup(pod, c.ID)
	if !ok || !leaf.IsCRIOs() && !c.Devices.HookedGPU {
		return c
	}
	// A shared container beside a grant has the pool in its own file.
	if pool, _ := p.Writer.Pool(); pod.MayPin() {
		if cpus, _ := leaf.Set(cgroup.CPUs); !cpus.Equal(pool) {
			c.LeafCPUs = cpus
		}
	}
	if limits, err := leaf.Limits(); err == nil && leaf.IsCRIOs() {
		c.Applied = &workload.Applied{Weight: limits.Weight, Quota: limits.Quota, MemoryLimit: limits.Memory, Noted: p.Files.notedSize(pod, c)}
	}
	return c
}

// remembered is withApplied, and puts back the cpusets that the runtime may have forgotten.
func (p *Pinner) remembered(pod workload.Pod, c workload.Container) workload.Container {
	if c = p.withApplied(pod, c); c.Applied != nil {
		c.Resources = c.Resources.Merge(p.Files.notedSets(pod, c.ID))
	}
	return c
}

// layoutCondition is false while a runtime keeps a container from the grant that it asks for.
func layoutCondition(view grants.View) report.Condition {
	for _, reason := range []string{grants.ReasonUnknownLayout, grants.ReasonSandboxed} {
		for _, pod := range view.Pods {
			if slices.ContainsFunc(pod.Containers, func(c grants.Container) bool { return c.Problem != nil && c.Problem.Reason == reason }) {
				return report.NewCondition(report.RuntimeLayoutCondition, false, reason,
					"some pods run in the shared pool, since their runtime does not keep each container in a cgroup of its own; `stowage status` names them")
			}
		}
	}
	return report.NewCondition(report.RuntimeLayoutCondition, true, "OwnCgroups", "no runtime keeps a container from its grant")
}
