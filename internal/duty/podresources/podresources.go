// Package podresources is the duty that serves the kubelet's pod-resources API with Stowage's grants filled in.
package podresources

import (
	"context"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
	"stowage.dev/stowage/internal/workload"
)

// Socket is in the agent's run folder. It has the kubelet's name, so that a reader only needs another folder.
const Socket = "pod-resources/kubelet.sock"

// maxAnswerBytes is what the kubelet's own clients accept.
const maxAnswerBytes = 16 << 20

// Deps is what the duty works with.
type Deps struct {
	Grants *grants.Manager
	// Socket is where it listens. Kubelet returns the path of the kubelet's own.
	Socket  string
	Kubelet func() string
	// Generation returns that of the settings, of which none concern it.
	Generation func() uint64
}

// Duty forwards each call to the kubelet. It changes nothing on the node, so it runs in every mode.
type Duty struct {
	duty.Latest
	podresourcesapi.UnimplementedPodResourcesListerServer
	deps Deps
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty { return &Duty{deps: deps} }

// Name implements duty.Duty.
func (*Duty) Name() string { return "podresources" }

// Report implements duty.Duty.
func (*Duty) Report(*report.Status) {}

// Status implements duty.Duty.
func (d *Duty) Status() duty.Status {
	return duty.Status{Generation: d.deps.Generation(), Health: duty.Healthy}
}

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(d.deps.Socket), 0o750); err != nil {
		return err
	}
	listener, err := control.Listen(ctx, d.deps.Socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	podresourcesapi.RegisterPodResourcesListerServer(server, d)
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(listener)
}

// ask makes one call on a connection of its own, since readers come seldom and the kubelet restarts.
func ask[Request, Answer any](ctx context.Context, d *Duty, request Request,
	call func(podresourcesapi.PodResourcesListerClient, context.Context, Request, ...grpc.CallOption) (Answer, error),
) (answer Answer, err error) {
	conn, err := grpc.NewClient("unix:"+d.deps.Kubelet(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return answer, err
	}
	defer func() { _ = conn.Close() }()
	return call(podresourcesapi.NewPodResourcesListerClient(conn), ctx, request, grpc.MaxCallRecvMsgSize(maxAnswerBytes))
}

// List implements the API.
func (d *Duty) List(ctx context.Context, request *podresourcesapi.ListPodResourcesRequest) (*podresourcesapi.ListPodResourcesResponse, error) {
	answer, err := ask(ctx, d, request, podresourcesapi.PodResourcesListerClient.List)
	d.fill(answer.GetPodResources()...)
	return answer, err
}

// Get implements the API.
func (d *Duty) Get(ctx context.Context, request *podresourcesapi.GetPodResourcesRequest) (*podresourcesapi.GetPodResourcesResponse, error) {
	answer, err := ask(ctx, d, request, podresourcesapi.PodResourcesListerClient.Get)
	d.fill(answer.GetPodResources())
	return answer, err
}

// GetAllocatableResources implements the API.
func (d *Duty) GetAllocatableResources(ctx context.Context, request *podresourcesapi.AllocatableResourcesRequest) (*podresourcesapi.AllocatableResourcesResponse, error) {
	answer, err := ask(ctx, d, request, podresourcesapi.PodResourcesListerClient.GetAllocatableResources)
	rules, state := d.deps.Grants.ViewOf("").Rules, d.deps.Grants.State()
	if err != nil || state == nil || rules.Mode != config.Enforce {
		return answer, err
	}
	if rules.Policy.Static {
		answer.CpuIds = ids(rules.Machine.Online.Difference(state.Reserved()))
	}
	for _, node := range state.Nodes() {
		for _, memory := range node.Memory {
			if rules.Policy.Memory.Static && memory.AllocatableBytes > 0 {
				answer.Memory = append(answer.Memory, block(placement.Memory{PageBytes: memory.PageBytes, Bytes: memory.AllocatableBytes}, cpuset.Of(node.ID)))
			}
		}
	}
	return answer, nil
}

func (d *Duty) fill(pods ...*podresourcesapi.PodResources) {
	view := d.deps.Grants.View().InForce()
	if view.Rules.Mode != config.Enforce {
		return
	}
	held := map[string]grants.Container{}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			// A pod that was made again under its name may be here twice.
			if key := pod.String() + "/" + c.Name; held[key].State != workload.Running {
				held[key] = c
			}
		}
	}
	for _, pod := range pods {
		for _, entry := range pod.GetContainers() {
			c := held[pod.GetNamespace()+"/"+pod.GetName()+"/"+entry.GetName()]
			if !c.Grant.CPUs.IsEmpty() {
				entry.CpuIds = ids(c.Grant.CPUs)
			}
			for _, memory := range c.Pinned {
				entry.Memory = append(entry.Memory, block(memory, c.Grant.Mems))
			}
		}
	}
}

func ids(set cpuset.Set) (all []int64) {
	for id := range set.All() {
		all = append(all, int64(id))
	}
	return all
}

func block(memory placement.Memory, nodes cpuset.Set) *podresourcesapi.ContainerMemory {
	topology := &podresourcesapi.TopologyInfo{}
	for _, id := range ids(nodes) {
		topology.Nodes = append(topology.Nodes, &podresourcesapi.NUMANode{ID: id})
	}
	return &podresourcesapi.ContainerMemory{MemoryType: string(kubelet.MemoryKind(memory.PageBytes)), Size: uint64(max(memory.Bytes, 0)), Topology: topology}
}
