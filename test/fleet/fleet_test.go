package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"stowage.dev/stowage/internal/config"
	nodestatus "stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/duty/volumes"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

const (
	// steady covers one round of the API server's watch bookmarks.
	steady = time.Minute
	// Agents start and churn in waves, so that either fleet loads the API server alike.
	wave = 50
	// Under churn each agent's free CPUs change this often within two seconds, and one feature fails.
	changes = 20
)

// BenchmarkPublishers reports, per agent, the API writes made and the bytes
// received as a fleet starts, rests and churns. One pass is the measurement.
func BenchmarkPublishers(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			f := newFleet(b, nodes)
			f.phase("start", f.start)
			f.phase("steady", func() { time.Sleep(steady) })
			f.phase("churn", f.churn)
			b.ReportMetric(0, "ns/op")
		})
	}
	b.Run("pod-starts", podStarts)
}

type fleet struct {
	b       *testing.B
	cluster Cluster
	agents  []*Agent
}

func (f *fleet) must(err error) {
	f.b.Helper()
	if err != nil {
		f.b.Fatal(err)
	}
}

func newFleet(b *testing.B, nodes int) *fleet {
	ctx, f := b.Context(), &fleet{b: b, agents: make([]*Agent, nodes)}
	var err error
	f.cluster, err = Start(ctx)
	f.must(err)
	b.Cleanup(func() { f.must(f.cluster.Close()) })
	crd, err := TopologyCRD(ctx, f.cluster.Store)
	f.must(err)
	_, err = f.cluster.Kubectl(ctx, "apply", "-f", crd)
	f.must(err)

	status := nodestatus.DefaultSettings()
	counts := volumes.Settings{Mode: config.Enforce, Period: 10 * time.Second, Drivers: []volumes.DriverSettings{
		{Name: Driver, Slots: &volumes.Slots{Total: 28, Interfaces: true, Disks: true}},
	}}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range f.agents {
		group.Go(func() error {
			name := fmt.Sprintf("node-%04d", i)
			credentials, err := f.cluster.AddNode(ctx, name, "v1.37.2", corev1.Taint{Key: status.StartupTaint, Effect: corev1.TaintEffectNoSchedule})
			if err == nil {
				f.agents[i], err = NewAgent(credentials, name, status, counts, slog.New(slog.DiscardHandler))
			}
			return err
		})
	}
	f.must(group.Wait())
	return f
}

func (f *fleet) phase(name string, run func()) {
	run()
	var writes, received int64
	for _, a := range f.agents {
		writes, received = writes+a.Writes.Swap(0), received+a.Received.Swap(0)
	}
	f.b.ReportMetric(float64(writes)/float64(len(f.agents)), name+"-writes/agent")
	f.b.ReportMetric(float64(received)/float64(len(f.agents)), name+"-B/agent")
	if name == "steady" && writes > 0 {
		f.b.Errorf("%d writes at steady state", writes)
	}
}

func (f *fleet) start() {
	var running sync.WaitGroup
	f.b.Cleanup(running.Wait)
	for agents := range slices.Chunk(f.agents, wave) {
		for _, a := range agents {
			a.PostHealthy(report.StrictReservation, report.ExclusiveCPUs)
			a.PostFree(62)
			running.Go(func() { a.Run(f.b.Context()) })
		}
		f.await(agents, 62, "Working")
	}
}

func (f *fleet) churn() {
	for agents := range slices.Chunk(f.agents, wave) {
		for i := range int64(changes) {
			for _, a := range agents {
				a.DesiredStatus.SetFeature(report.ExclusiveCPUs, report.Failing("Broken", "The probe of this feature has failed."))
				a.PostFree(61 - i)
			}
			time.Sleep(2 * time.Second / changes)
		}
		f.await(agents, 62-changes, "Broken")
	}
}

// await waits until the API server holds all that the agents have to say.
func (f *fleet) await(agents []*Agent, free int, reason string) {
	client, err := dynamic.NewForConfig(f.cluster.REST)
	f.must(err)
	topologies := client.Resource(schema.GroupVersionResource{Group: "topology.node.k8s.io", Version: "v1alpha2", Resource: "noderesourcetopologies"})
	f.must(lab.Wait(f.b.Context(), "the fleet to settle", func(ctx context.Context) error {
		for _, a := range agents {
			node, ok := a.Node.Get()
			// The API server adds the one taint that stays.
			if !ok || len(node.Spec.Taints) != 1 ||
				lab.Condition(node, corev1.NodeConditionType(report.ExclusiveCPUs.Key())).Reason != reason ||
				lab.Condition(node, corev1.NodeConditionType(report.LiveVolumeLimits.Key())).Reason != "Working" ||
				lab.Condition(node, report.TopologyCondition).Reason != "Written" ||
				lab.Condition(node, report.VolumeCountsCondition).Message != Driver+"=26" {
				return fmt.Errorf("a Node is behind: %v", node)
			}
		}
		for _, a := range agents {
			node, _ := a.Node.Get()
			topology, err := topologies.Get(ctx, node.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if got := freeCPUs(*topology); got != fmt.Sprint(free) {
				return fmt.Errorf("%s has %s CPUs free", node.Name, got)
			}
		}
		return nil
	}))
}

func freeCPUs(topology unstructured.Unstructured) any {
	zone := topology.Object["zones"].([]any)[0].(map[string]any)
	return zone["resources"].([]any)[0].(map[string]any)["available"]
}
