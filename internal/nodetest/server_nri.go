package nodetest

import (
	"context"
	"strconv"
	"strings"

	"github.com/containerd/nri/pkg/api"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/nodetest/nritest"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// StartNRI sends the Node's hooks through NRI's own runtime side, with its stock time limit.
// A plugin that connects is told of no container, and so must list them.
func (s *Server) StartNRI() *nritest.Runtime {
	runtime := nritest.Start(s.t, s.NRISocket, nil, nil)
	s.Do(func(n *Node) { n.Plugin, n.Hooked = overNRI{node: n, runtime: runtime}, true })
	return runtime
}

// overNRI is the nri.Handler at the other end of the socket.
type overNRI struct {
	nri.NoHooks
	node    *Node
	runtime *nritest.Runtime
}

func (o overNRI) pod(sandbox workload.Sandbox) *api.PodSandbox {
	return &api.PodSandbox{
		Id: sandbox.ID, Uid: sandbox.UID, Namespace: sandbox.Namespace, Name: sandbox.Name,
		Linux: &api.LinuxPodSandbox{CgroupParent: strings.TrimPrefix(o.node.PodDir(&Pod{Sandbox: sandbox}), o.node.Kernel.Mount)},
	}
}

func nriContainer(sandbox workload.Sandbox, c workload.Container) *api.Container {
	return &api.Container{
		Id: c.ID, PodSandboxId: sandbox.ID, Name: c.Name, Linux: &api.LinuxContainer{Resources: nriResources(c.Resources)},
		Annotations: map[string]string{"io.kubernetes.container.restartCount": strconv.Itoa(c.Attempt)},
		State: [...]api.ContainerState{
			workload.Created: api.ContainerState_CONTAINER_CREATED, workload.Running: api.ContainerState_CONTAINER_RUNNING, workload.Exited: api.ContainerState_CONTAINER_STOPPED,
		}[c.State],
		ExitCode: map[bool]int32{false: 1}[c.Succeeded],
	}
}

func nriResources(r workload.Resources) *api.LinuxResources {
	return &api.LinuxResources{
		Cpu:    &api.LinuxCPU{Shares: api.UInt64(r.Shares), Quota: api.Int64(r.Quota), Period: api.UInt64(r.Period), Cpus: r.CPUs.String(), Mems: r.Mems.String()},
		Memory: &api.LinuxMemory{Limit: api.Int64(r.MemoryLimit)},
	}
}

func adjustmentOf(r *api.LinuxResources) nri.Adjustment {
	return nri.Adjustment{CPUs: cpuset.MustParse(r.GetCpu().GetCpus()), Mems: cpuset.MustParse(r.GetCpu().GetMems())}
}

func (o overNRI) check(err error) {
	if err != nil {
		o.node.t.Error(err)
	}
}

func (o overNRI) SandboxStarted(ctx context.Context, sandbox workload.Sandbox) {
	o.check(o.runtime.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Pod: o.pod(sandbox)}))
}

func (o overNRI) SandboxStopped(sandbox workload.Sandbox) {
	o.check(o.runtime.StopPodSandbox(o.node.t.Context(), &api.StopPodSandboxRequest{Pod: o.pod(sandbox)}))
}

func (o overNRI) Create(ctx context.Context, sandbox workload.Sandbox, c workload.Container, _ []string) (nri.Adjustment, error) {
	reply, err := o.runtime.CreateContainer(ctx, &api.CreateContainerRequest{Pod: o.pod(sandbox), Container: nriContainer(sandbox, c)})
	adjustment := adjustmentOf(reply.GetAdjust().GetLinux().GetResources())
	adjustment.Annotations = reply.GetAdjust().GetAnnotations()
	for _, mount := range reply.GetAdjust().GetMounts() {
		adjustment.Source, adjustment.Destination = mount.GetSource(), mount.GetDestination()
	}
	return adjustment, err
}

func (o overNRI) Update(ctx context.Context, sandbox workload.Sandbox, c workload.Container, change workload.Resources) (adjustment nri.Adjustment, _ error) {
	reply, err := o.runtime.UpdateContainer(ctx, &api.UpdateContainerRequest{Pod: o.pod(sandbox), Container: nriContainer(sandbox, c), LinuxResources: nriResources(change)})
	for _, update := range reply.GetUpdate() {
		adjustment = adjustmentOf(update.GetLinux().GetResources())
	}
	return adjustment, err
}

func (o overNRI) Applied(ctx context.Context, sandbox workload.Sandbox, c workload.Container) {
	if o.node.Pods[sandbox.UID].Latest(c.Name).Updated {
		o.check(o.runtime.PostUpdateContainer(ctx, &api.PostUpdateContainerRequest{Pod: o.pod(sandbox), Container: nriContainer(sandbox, c)}))
	} else {
		o.check(o.runtime.StartContainer(ctx, &api.StartContainerRequest{Pod: o.pod(sandbox), Container: nriContainer(sandbox, c)}))
	}
}

func (o overNRI) Stopped(sandbox workload.Sandbox, c workload.Container) {
	_, err := o.runtime.StopContainer(o.node.t.Context(), &api.StopContainerRequest{Pod: o.pod(sandbox), Container: nriContainer(sandbox, c)})
	o.check(err)
}
