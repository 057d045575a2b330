package fleet

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty/scheduling"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// Node is a machine of four NUMA nodes with 8 CPUs each, of which 0-1 are strictly reserved under single-numa-node.
// The agent's grant manager and scheduling duty run on it, and this file plays its kubelet and runtime.
type Node struct {
	// Refused counts the pods that were bound here without room, and Writes the agent's requests that write.
	Refused, Writes atomic.Int64
	// Started is told of each pod whose container has got its grant.
	Started func(*corev1.Pod)

	kubelet kubernetes.Interface
	watcher *kube.NodeWatcher
	pods    *kube.PodCache
	grants  *grants.Manager
	duty    *scheduling.Duty
}

// kubeletPeriod is how long the kubelet takes to retry a container, and to stop a pod. Both are far longer on a real node.
const kubeletPeriod = time.Second

// NewNode adds a Node to the cluster. dir stands for its kubelet's folder of device plugins.
func (c Cluster) NewNode(ctx context.Context, name, dir string, disabled ...config.Duty) (*Node, error) {
	credentials, err := c.AddNode(ctx, name, "v1.37.2")
	if err != nil {
		return nil, err
	}
	// Its kubelet reserves the same CPUs, so only NUMA is left to get wrong.
	const size = `{"cpu":"30","memory":"64Gi","pods":"110"}`
	if err := c.PatchStatus(ctx, name, `{"capacity":`+size+`,"allocatable":`+size+`}`); err != nil {
		return nil, err
	}
	if _, err := c.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{}); err != nil {
		return nil, err
	}
	n := &Node{kubelet: c.Client}
	credentials.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{next, &n.Writes} })
	api, err := kube.New(credentials)
	if err != nil {
		return nil, err
	}
	n.watcher, n.pods = kube.NewNodeWatcher(api.Nodes(), name), kube.NewPodCache(api.ForNode(name).Pods(""), name)
	n.grants = grants.New(n.pods.Get, func(grants.Notice) {}, time.Now)
	machine := numatest.Spec{Sockets: 1, NodesPerSocket: 4, CachesPerNode: 1, CoresPerCache: 4, Threads: 2, Adjacent: true}.Machine()
	snapshot := &settings.Snapshot{Host: settings.Host{Machine: machine}, Mode: config.Enforce}
	snapshot.Config.CPU.Enabled, snapshot.Config.DisabledDuties = true, disabled
	n.duty = scheduling.New(scheduling.Deps{
		Settings: func() (*settings.Snapshot, <-chan struct{}) { return snapshot, nil }, Grants: n.grants, Node: n.watcher, Pods: n.pods, API: api,
		DevicePlugins: dir, Log: slog.New(slog.DiscardHandler),
	})
	err = n.grants.SetRules(grants.Rules{Mode: config.Enforce, Machine: machine, Possible: machine.Online, Policy: placement.Policy{
		Static: true, Reserved: cpuset.Of(0, 1), Options: placement.CPUOptions{StrictReservation: true}, Topology: placement.Topology{Policy: placement.TopologySingleNode},
	}})
	n.grants.Merge(n.grants.BeginListing())
	return n, err
}

// InUse returns the number of granted CPUs.
func (n *Node) InUse() int { return n.grants.State().Exclusive().Len() }

// Run works until ctx ends.
func (n *Node) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { n.watcher.Run(ctx) })
	running.Go(func() { n.pods.Run(ctx) })
	running.Go(func() { _ = n.duty.Run(ctx) })
	for seen := map[types.UID]bool{}; ctx.Err() == nil; {
		changed := n.pods.Changed()
		for _, pod := range n.pods.List() {
			if !seen[pod.UID] {
				seen[pod.UID] = true
				running.Go(func() { n.runPod(ctx, pod) })
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

func (n *Node) runPod(ctx context.Context, pod *corev1.Pod) {
	uid, cpus := string(pod.UID), pod.Spec.Containers[0].Resources.Limits.Cpu().Value()
	sandbox := workload.Sandbox{Pod: workload.Pod{UID: uid, Namespace: pod.Namespace, Name: pod.Name, QoS: workload.Guaranteed}, ID: uid, Ready: true}
	c := workload.Container{ID: uid, Name: "c", State: workload.Created, Resources: workload.Resources{Shares: uint64(cpus) * 1024, Quota: cpus * 100_000, Period: 100_000}}
	deleted := func() bool { now := n.pods.Get(uid); return now == nil || now.DeletionTimestamp != nil }
	for tries := 0; !deleted() && ctx.Err() == nil; tries++ {
		if decision, err := n.grants.Create(sandbox, c); err == nil {
			c.State, c.Resources.CPUs = workload.Running, decision.CPUs
			n.grants.Record(sandbox, c)
			n.Started(pod)
			break
		}
		if tries == 0 {
			n.Refused.Add(1)
		}
		notify.Sleep(ctx, kubeletPeriod)
	}
	for !deleted() && notify.Sleep(ctx, kubeletPeriod/10) {
	}
	if notify.Sleep(ctx, kubeletPeriod); c.State == workload.Running {
		c.State = workload.Exited
		n.grants.Record(sandbox, c)
	}
	n.grants.SandboxStopped(sandbox)
	_ = n.kubelet.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}) // it fails only at the end of a run
}
