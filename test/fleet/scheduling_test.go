package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty/scheduling"
	"stowage.dev/stowage/test/lab"
)

const (
	simulatedNodes = 50
	simulatedPods  = 1000
	// The pods come within arrivalTime and run for lifetime on average, which asks for a little more than the nodes have.
	arrivalTime = 60 * time.Second
	lifetime    = 22 * time.Second
	// A pod that has not started after patience is deleted, as placementTimeout would have it.
	patience = 30 * time.Second
)

// arrival is one pod of the seeded run.
type arrival struct {
	at, runs time.Duration
	cpus     int
}

// arrivals has a fifth of the pods come in four bursts.
func arrivals() []arrival {
	random := rand.New(rand.NewPCG(1, 1))
	all := make([]arrival, simulatedPods)
	for i := range all {
		all[i] = arrival{time.Duration(random.Int64N(int64(arrivalTime))), lifetime/2 + time.Duration(random.Int64N(int64(lifetime))), []int{1, 2, 3, 4, 4, 5, 6, 8}[random.IntN(8)]}
		if i%5 == 0 {
			all[i].at = all[i].at.Truncate(arrivalTime / 4)
		}
	}
	return all
}

// BenchmarkScheduling has the stock scheduler bind the same pods without the scheduling duty and its policy, and with them.
func BenchmarkScheduling(b *testing.B) {
	b.Run("without", func(b *testing.B) { schedule(b, false, config.DutyScheduling) })
	b.Run("with", func(b *testing.B) { schedule(b, true) })
}

func schedule(b *testing.B, policy bool, disabled ...config.Duty) {
	f := &fleet{b: b}
	l, err := lab.ControlPlane{Scheduler: true}.Start(b.Context())
	f.must(err)
	b.Cleanup(func() { f.must(l.Close()) })
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	ctx, cluster := b.Context(), Cluster{l}
	_, err = cluster.Kubectl(ctx, "create", "serviceaccount", "default")
	f.must(errors.Join(err, cluster.InstallChart(ctx, fmt.Sprint("exclusiveCPUsPolicy.enabled=", policy))))

	run := arrivals()
	started := make([]chan struct{}, len(run))
	for i := range started {
		started[i] = make(chan struct{})
	}
	nodes := make([]*Node, simulatedNodes)
	for i := range nodes {
		nodes[i], err = cluster.NewNode(ctx, fmt.Sprint("node-", i), b.TempDir(), disabled...)
		f.must(err)
		nodes[i].Started = func(pod *corev1.Pod) {
			number, _ := strconv.Atoi(pod.Name)
			close(started[number])
		}
		running.Go(func() { nodes[i].Run(ctx) })
	}
	f.must(lab.Wait(ctx, "the nodes' first writes", func(context.Context) error {
		if policy && slices.ContainsFunc(nodes, func(n *Node) bool { return n.Writes.Load() == 0 }) {
			return errors.New("one has made none")
		}
		return nil
	}))

	waits := make([]time.Duration, len(run))
	var pods errgroup.Group
	for i, a := range run {
		pods.Go(func() error {
			time.Sleep(a.at)
			pod, created := lab.Pod(strconv.Itoa(i), lab.Container("c", lab.Guaranteed(strconv.Itoa(a.cpus), "64Mi"))), time.Now()
			pod.Spec.NodeName = ""
			if err := cluster.Create(ctx, pod); err != nil {
				return err
			}
			select {
			case <-started[i]:
				waits[i] = time.Since(created)
				time.Sleep(a.runs)
			case <-time.After(patience):
			}
			return cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})
		})
	}
	// The nodes are full from one lifetime after the first pod until the last.
	time.Sleep(lifetime)
	var inUse, samples int
	for end := time.Now().Add(arrivalTime - lifetime); time.Now().Before(end); time.Sleep(time.Second / 4) {
		for _, n := range nodes {
			inUse += n.InUse()
		}
		samples++
	}
	f.must(pods.Wait())

	var refused, writes int64
	for _, n := range nodes {
		refused, writes = refused+n.Refused.Load(), writes+n.Writes.Load()
	}
	waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait == 0 })
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(refused), "misplaced-pods")
	b.ReportMetric(float64(inUse)/float64(samples), "CPUs-in-use")
	b.ReportMetric(float64(len(waits)), "started-pods")
	b.ReportMetric(waits[len(waits)/2].Seconds(), "median-s-to-start")
	b.ReportMetric(waits[len(waits)*95/100].Seconds(), "p95-s-to-start")
	b.ReportMetric(float64(writes)/float64(len(waits)), "writes/pod")
}

// podStarts counts the writes of the extended resource as pinned pods start one after another, and then at rest.
func podStarts(b *testing.B) {
	const pods, quiet = 12, 2 * time.Second
	f := &fleet{b: b}
	ctx := b.Context()
	cluster, err := Start(ctx, "exclusiveCPUsPolicy.enabled=true")
	f.must(err)
	b.Cleanup(func() { f.must(cluster.Close()) })
	_, err = cluster.Kubectl(ctx, "create", "serviceaccount", "default")
	f.must(err)
	node, err := cluster.NewNode(ctx, lab.NodeName, b.TempDir())
	f.must(err)
	node.Started = func(*corev1.Pod) {}
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	running.Go(func() { node.Run(ctx) })
	time.Sleep(quiet)
	node.Writes.Store(0)
	for i := range pods {
		pod := lab.Pod(strconv.Itoa(i), lab.Container("c", lab.Guaranteed("2", "64Mi")))
		pod.Spec.Containers[0].Resources.Limits[scheduling.Resource] = resource.MustParse("2")
		f.must(cluster.Create(ctx, pod))
		time.Sleep(quiet)
	}
	b.ReportMetric(float64(node.Writes.Swap(0))/pods, "writes/start")
	if time.Sleep(steady / 4); node.Writes.Load() > 0 {
		b.Errorf("%d writes at rest", node.Writes.Load())
	}
	b.ReportMetric(0, "ns/op")
}
