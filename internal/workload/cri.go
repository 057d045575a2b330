package workload

import (
	"context"
	"encoding/json"
	"io/fs"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host/locality"
)

// Runtime is the part of the CRI that tells of containers and changes them.
type Runtime interface {
	Sandboxes(context.Context) ([]*runtimeapi.PodSandbox, error)
	Containers(context.Context) ([]*runtimeapi.Container, error)
	Inspect(ctx context.Context, id string) (*runtimeapi.ContainerStatusResponse, error)
	UpdateResources(ctx context.Context, id string, resources *runtimeapi.LinuxContainerResources) error
}

// verbose is the part of a verbose container status that containerd and CRI-O share,
// and containerd's copy of the kubelet's request.
type verbose struct {
	PID  int `json:"pid"`
	Spec struct {
		Process     specs.Process     `json:"process"`
		Linux       specs.Linux       `json:"linux"`
		Mounts      []specs.Mount     `json:"mounts"`
		Annotations map[string]string `json:"annotations"`
	} `json:"runtimeSpec"`
	Config struct {
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		CDIDevices []struct {
			Name string `json:"name"`
		} `json:"CDI_devices"`
		Linux struct {
			Resources struct {
				CPUs string `json:"cpuset_cpus"`
			} `json:"resources"`
		} `json:"linux"`
	} `json:"config"`
}

// StateOf counts an unknown state as running, so that its CPUs are not given away.
func StateOf(state runtimeapi.ContainerState) State {
	switch state {
	case runtimeapi.ContainerState_CONTAINER_CREATED:
		return Created
	case runtimeapi.ContainerState_CONTAINER_EXITED:
		return Exited
	default:
		return Running
	}
}

// FromStatus converts a verbose container status. root holds the host's sys and proc, and noted is Origin.Noted.
func FromStatus(root fs.FS, qos QoS, reply *runtimeapi.ContainerStatusResponse, noted bool) Container {
	status := reply.GetStatus()
	c := Container{
		ID:        status.GetId(),
		Name:      status.GetMetadata().GetName(),
		Attempt:   int(status.GetMetadata().GetAttempt()),
		State:     StateOf(status.GetState()),
		Resources: resourcesFromCRI(status.GetResources().GetLinux()),
	}
	c.Succeeded = c.State == Exited && status.GetExitCode() == 0
	var info verbose
	if json.Unmarshal([]byte(reply.GetInfo()["info"]), &info) != nil {
		return c
	}
	// containerd's status lacks what hooks changed at creation, the grant included.
	if r := info.Spec.Linux.Resources; r != nil {
		c.Resources = resourcesFromSpec(r)
	}
	origin := info.origin(status.GetResources().GetLinux(), c.Resources)
	origin.Noted = noted
	c.PID, c.Foreign = info.PID, origin.Foreign(c.Resources)
	c.FromKubelet = origin.FromKubelet || noted && qos != Guaranteed // to which the agent gives no set
	given := locality.Container{Env: info.Spec.Process.Env}
	for _, d := range info.Spec.Linux.Devices {
		given.Devices = append(given.Devices, locality.Device{Path: d.Path, Type: d.Type, Major: d.Major, Minor: d.Minor})
	}
	for _, d := range info.Config.CDIDevices {
		given.CDI = append(given.CDI, d.Name)
	}
	c.Devices = DevicesOf(root, qos, given)
	return c
}

// origin relies on containerd, whose status gains the sets of a creation hook only with the first update.
func (info verbose) origin(status *runtimeapi.LinuxContainerResources, record Resources) Origin {
	mounts := make([]string, len(info.Spec.Mounts))
	for i, mount := range info.Spec.Mounts {
		mounts[i] = mount.Destination
	}
	unlisted := status != nil && status.GetCpusetCpus() == "" && status.GetCpusetMems() == ""
	return Origin{
		Owner:       info.Spec.Annotations[OwnerAnnotation],
		FromHook:    info.Config.Metadata.Name != "" && unlisted && (!record.CPUs.IsEmpty() || !record.Mems.IsEmpty()),
		FromKubelet: info.Config.Linux.Resources.CPUs != "",
		Unmounted:   CanMount(mounts),
	}
}

func resourcesFromCRI(r *runtimeapi.LinuxContainerResources) Resources {
	return Resources{
		Shares:      uint64(max(0, r.GetCpuShares())),
		Quota:       r.GetCpuQuota(),
		Period:      uint64(max(0, r.GetCpuPeriod())),
		MemoryLimit: r.GetMemoryLimitInBytes(),
		CPUs:        listOrNone(r.GetCpusetCpus()),
		Mems:        listOrNone(r.GetCpusetMems()),
		HugePages:   slices.ContainsFunc(r.GetHugepageLimits(), func(l *runtimeapi.HugepageLimit) bool { return l.GetLimit() > 0 }),
	}
}

func resourcesFromSpec(r *specs.LinuxResources) Resources {
	cpu, memory := orZero(r.CPU), orZero(r.Memory)
	return Resources{
		Shares:      orZero(cpu.Shares),
		Quota:       orZero(cpu.Quota),
		Period:      orZero(cpu.Period),
		MemoryLimit: orZero(memory.Limit),
		CPUs:        listOrNone(cpu.Cpus),
		Mems:        listOrNone(cpu.Mems),
		HugePages:   slices.ContainsFunc(r.HugepageLimits, func(l specs.LinuxHugepageLimit) bool { return l.Limit > 0 }),
	}
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// listOrNone reads a list that the kernel would have refused as unset.
func listOrNone(list string) cpuset.Set {
	set, _ := cpuset.Parse(list)
	return set
}
