package nodetest

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host/locality"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// Run is the runtime's record of one run of a container.
type Run struct {
	workload.Container
	Env []string
	// Files is the folder that the plugin has mounted, at mountPoint.
	Files, mountPoint string
	Annotations       map[string]string
	// Updated is true after its first update.
	Updated bool
	// FromKubelet is the cpuset that the kubelet asked for at its creation.
	FromKubelet cpuset.Set
	created     workload.Resources
	// stale is the record of a runtime that has forgotten updates. Resources stays what the container really has.
	stale *workload.Resources
}

// Start creates and starts a container at the size in the pod's spec.
func (n *Node) Start(p *Pod, name string, env ...string) error {
	r := &Run{Env: env, Container: workload.Container{ID: n.NextID(), Name: name, Attempt: len(p.Runs[name]), Resources: ResourcesFor(p.SpecOf(name))}}
	r.FromKubelet = n.KubeletsCPUs
	r.Resources = r.Resources.Merge(workload.Resources{CPUs: r.FromKubelet}).Merge(n.EarlierPlugin)
	r.Devices = workload.DevicesOf(n.Root, p.QoS, locality.Container{Env: env})
	var adjustment nri.Adjustment
	var err error
	if sandbox, asked := p.Sandbox, r.Container; n.Deliver(func() { adjustment, err = n.Plugin.Create(n.t.Context(), sandbox, asked, nil) }) {
		if err != nil {
			r.State = workload.Exited
			n.Plugin.Stopped(p.Sandbox, r.Container) // as containerd does after a failed creation
			return err
		}
		r.Resources = r.Resources.Merge(workload.Resources{CPUs: adjustment.CPUs, Mems: adjustment.Mems})
		r.Files, r.mountPoint, r.Annotations = adjustment.Source, adjustment.Destination, adjustment.Annotations
	}
	r.Resources = r.Resources.Merge(n.LaterPlugin)
	r.created = r.Resources
	n.Pause()
	p.Runs[name] = append(p.Runs[name], r)
	n.Pause()
	r.PID = n.spawn(p, r.ID)
	if err := n.limit(p, r.ID, r.Resources); err != nil {
		n.Exit(p, name, false)
		return err
	}
	scope := filepath.Base(n.ScopeDir(p, r.ID))
	if n.Pause(); n.Systemd.wasSet(scope) {
		n.t.Errorf("%s was changed through systemd while runc set up its device filter, which can fail the start", scope)
	}
	r.State = workload.Running
	n.applied(p, r)
	return nil
}

func (n *Node) applied(p *Pod, r *Run) {
	sandbox, now := p.Sandbox, r.Reported()
	n.Deliver(func() { n.Plugin.Applied(n.t.Context(), sandbox, now) })
}

// Exit ends a container's process.
func (n *Node) Exit(p *Pod, name string, succeeded bool) {
	r := p.Latest(name)
	r.State, r.Succeeded = workload.Exited, succeeded
	n.rmdir(n.ScopeDir(p, r.ID))
	sandbox, now := p.Sandbox, r.Reported()
	n.Deliver(func() { n.Plugin.Stopped(sandbox, now) })
}

// Change updates a container's limits. Like any update, it writes all stored ones again.
func (n *Node) Change(p *Pod, r *Run, change workload.Resources) error {
	var adjustment nri.Adjustment
	var err error
	if sandbox, was, asked := p.Sandbox, r.Reported(), change; n.Deliver(func() { adjustment, err = n.Plugin.Update(n.t.Context(), sandbox, was, asked) }) {
		if err != nil {
			return err
		}
		change = change.Merge(workload.Resources{CPUs: adjustment.CPUs, Mems: adjustment.Mems})
	}
	if n.Pause(); n.UpdateErr != nil {
		return n.UpdateErr
	}
	if err := n.limit(p, r.ID, r.Resources.Merge(change)); err != nil {
		return err
	}
	if r.Resources, r.Updated = r.Resources.Merge(change), true; r.stale != nil {
		r.stale = new(r.stale.Merge(change))
	}
	n.applied(p, r)
	return nil
}

// Connect gives the Plugin the live containers, as the runtime does when one registers, and hooks from then on.
func (n *Node) Connect() {
	var sandboxes []workload.Sandbox
	containers := map[string][]workload.Container{}
	for _, p := range n.SortedPods() {
		for _, r := range p.Running() {
			containers[p.UID] = append(containers[p.UID], r.Reported())
		}
		if len(containers[p.UID]) > 0 {
			sandboxes = append(sandboxes, p.Sandbox)
		}
	}
	n.Plugin.Synchronized(sandboxes, containers)
	n.Hooked = true
}

// CRI is a Node's runtime service, with the answers of containerd or CRI-O.
type CRI struct{ *Node }

// Runs yields what the runtime lists. The kubelet keeps one dead run of each container.
func (c CRI) Runs(yield func(*Pod, *Run) bool) {
	for _, p := range c.SortedPods() {
		for _, name := range slices.Sorted(maps.Keys(p.Runs)) {
			for _, r := range p.Runs[name][max(0, len(p.Runs[name])-2):] {
				if !yield(p, r) {
					return
				}
			}
		}
	}
}

// Sandboxes is ListPodSandbox.
func (c CRI) Sandboxes(context.Context) (all []*runtimeapi.PodSandbox, _ error) {
	for _, p := range c.SortedPods() {
		sandbox := &runtimeapi.PodSandbox{Id: p.ID, Metadata: &runtimeapi.PodSandboxMetadata{Uid: p.UID, Namespace: p.Namespace, Name: p.Name}, RuntimeHandler: p.Handler}
		if !p.Ready {
			sandbox.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		}
		if p.ID != "" {
			all = append(all, sandbox)
		}
	}
	return all, nil
}

var criStates = [...]runtimeapi.ContainerState{
	workload.Created: runtimeapi.ContainerState_CONTAINER_CREATED,
	workload.Running: runtimeapi.ContainerState_CONTAINER_RUNNING,
	workload.Exited:  runtimeapi.ContainerState_CONTAINER_EXITED,
}

func (r *Run) metadata() *runtimeapi.ContainerMetadata {
	return &runtimeapi.ContainerMetadata{Name: r.Name, Attempt: uint32(r.Attempt)}
}

// Containers is ListContainers.
func (c CRI) Containers(context.Context) (all []*runtimeapi.Container, _ error) {
	for p, r := range c.Runs {
		all = append(all, &runtimeapi.Container{Id: r.ID, PodSandboxId: p.ID, Metadata: r.metadata(), State: criStates[r.State]})
	}
	return all, nil
}

func (c CRI) find(id string) (*Pod, *Run, error) {
	for p, r := range c.Runs {
		if r.ID == id {
			return p, r, nil
		}
	}
	return nil, nil, grpcstatus.Error(codes.NotFound, id)
}

// Inspect is a verbose ContainerStatus.
func (c CRI) Inspect(_ context.Context, id string) (*runtimeapi.ContainerStatusResponse, error) {
	_, r, err := c.find(id)
	if err != nil {
		return nil, err
	}
	record := r.Reported().Resources
	limits := &runtimeapi.LinuxContainerResources{
		CpuShares: int64(record.Shares), CpuQuota: record.Quota, CpuPeriod: int64(record.Period), MemoryLimitInBytes: record.MemoryLimit, CpusetCpus: r.FromKubelet.String(),
	}
	// Until an update, containerd's status lacks the sets that a hook gave at creation.
	if r.Updated || c.CRIO {
		limits.CpusetCpus, limits.CpusetMems = record.CPUs.String(), record.Mems.String()
	}
	var request *runtimeapi.ContainerConfig
	if !c.CRIO {
		request = &runtimeapi.ContainerConfig{Metadata: r.metadata(), Linux: &runtimeapi.LinuxContainerConfig{
			Resources: &runtimeapi.LinuxContainerResources{CpusetCpus: r.FromKubelet.String()},
		}}
	}
	reply := &runtimeapi.ContainerStatus{Id: id, Metadata: r.metadata(), State: criStates[r.State], Resources: &runtimeapi.ContainerResources{Linux: limits}}
	if !r.Succeeded {
		reply.ExitCode = 1
	}
	info, err := json.Marshal(struct {
		Spec   specs.Spec                  `json:"runtimeSpec"`
		Config *runtimeapi.ContainerConfig `json:"config,omitempty"`
		PID    int                         `json:"pid"`
	}{r.spec(record), request, r.PID})
	return &runtimeapi.ContainerStatusResponse{Status: reply, Info: map[string]string{"info": string(info)}}, err
}

func (r *Run) spec(record workload.Resources) specs.Spec {
	spec := specs.Spec{Process: &specs.Process{Env: r.Env}, Annotations: r.Annotations, Linux: &specs.Linux{Resources: &specs.LinuxResources{
		CPU: &specs.LinuxCPU{
			Shares: &record.Shares, Quota: &record.Quota, Period: &record.Period, Cpus: record.CPUs.String(), Mems: record.Mems.String(),
		},
		Memory: &specs.LinuxMemory{Limit: &record.MemoryLimit},
	}}}
	if r.Files != "" {
		spec.Mounts = []specs.Mount{{Source: r.Files, Destination: r.mountPoint}}
	}
	return spec
}

// UpdateResources is UpdateContainerResources.
func (c CRI) UpdateResources(_ context.Context, id string, change *runtimeapi.LinuxContainerResources) error {
	c.Updates++
	p, r, err := c.find(id)
	if err != nil {
		return err
	}
	if r.State != workload.Running {
		return grpcstatus.Error(codes.FailedPrecondition, id+" is not running")
	}
	return c.Change(p, r, workload.Resources{
		Shares: uint64(change.GetCpuShares()), Quota: change.GetCpuQuota(), Period: uint64(change.GetCpuPeriod()), MemoryLimit: change.GetMemoryLimitInBytes(),
		CPUs: cpuset.MustParse(change.GetCpusetCpus()), Mems: cpuset.MustParse(change.GetCpusetMems()),
	})
}
