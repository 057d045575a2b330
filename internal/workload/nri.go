package workload

import (
	"io/fs"
	"slices"
	"strconv"

	"github.com/containerd/nri/pkg/api"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host/locality"
)

// restartCount is the kubelet's annotation for a container's earlier runs.
const restartCount = "io.kubernetes.container.restartCount"

// SandboxFromNRI returns false for a sandbox that the kubelet did not make.
func SandboxFromNRI(pod *api.PodSandbox) (Sandbox, bool) {
	sandbox := Sandbox{
		Pod: Pod{
			UID:       pod.GetUid(),
			Namespace: pod.GetNamespace(),
			Name:      pod.GetName(),
			QoS:       QoSOf(pod.GetLinux().GetCgroupParent()),
		},
		ID:      pod.GetId(),
		Ready:   true,
		Handler: pod.GetRuntimeHandler(),
	}
	return sandbox.WithAnnotations(pod.GetAnnotations()), sandbox.QoS != "" && sandbox.UID != ""
}

// FromNRI leaves out the devices, which cost more to find.
func FromNRI(c *api.Container, state State) Container {
	attempt, _ := strconv.Atoi(c.GetAnnotations()[restartCount]) // none means the first run
	return Container{
		ID:        c.GetId(),
		Name:      c.GetName(),
		Attempt:   attempt,
		PID:       int(c.GetPid()),
		State:     state,
		Succeeded: c.GetState() == api.ContainerState_CONTAINER_STOPPED && c.GetExitCode() == 0,
		Resources: ResourcesFromNRI(c.GetLinux().GetResources()),
	}
}

// StateFromNRI counts a paused container as running.
func StateFromNRI(c *api.Container) State {
	switch c.GetState() {
	case api.ContainerState_CONTAINER_CREATED:
		return Created
	case api.ContainerState_CONTAINER_RUNNING, api.ContainerState_CONTAINER_PAUSED:
		return Running
	default:
		return Exited
	}
}

// ResourcesFromNRI converts limits, or a change to them.
func ResourcesFromNRI(r *api.LinuxResources) Resources {
	cpu := r.GetCpu()
	// The kernel would refuse a list that does not parse, so that counts as unset.
	cpus, _ := cpuset.Parse(cpu.GetCpus())
	mems, _ := cpuset.Parse(cpu.GetMems())
	return Resources{
		Shares:      cpu.GetShares().GetValue(),
		Quota:       cpu.GetQuota().GetValue(),
		Period:      cpu.GetPeriod().GetValue(),
		MemoryLimit: r.GetMemory().GetLimit().GetValue(),
		CPUs:        cpus,
		Mems:        mems,
		HugePages:   slices.ContainsFunc(r.GetHugepageLimits(), func(l *api.HugepageLimit) bool { return l.GetLimit() > 0 }),
	}
}

// DevicesFromNRI is DevicesOf for a container of a hook.
func DevicesFromNRI(root fs.FS, qos QoS, c *api.Container) Devices {
	given := locality.Container{Env: c.GetEnv()}
	for _, d := range c.GetLinux().GetDevices() {
		given.Devices = append(given.Devices, locality.Device{Path: d.GetPath(), Type: d.GetType(), Major: d.GetMajor(), Minor: d.GetMinor()})
	}
	for _, d := range c.GetCDIDevices() {
		given.CDI = append(given.CDI, d.GetName())
	}
	return DevicesOf(root, qos, given)
}
