package pulls

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/test/cputime"
	"stowage.dev/stowage/test/lab/registry"
)

const (
	benchLimit   = 3
	benchLatency = 25 * time.Millisecond
)

// pullers returns the kubelet limiting itself, and the kubelet limited by the gate.
func pullers(b *testing.B, node native) (r *rig, alone, gated kubeletPuller) {
	r = newRig(b, node.Node, benchLimit)
	r.registry.Latency = benchLatency
	return r, newKubeletPuller(r.Runtime, new(int32(benchLimit))), newKubeletPuller(r.Gate, nil)
}

// timeDistinct is how long count pods wait for an image each, whose layer takes a second.
func timeDistinct(r *rig, puller kubeletPuller, count int) time.Duration {
	var images []*registry.Image
	for range count {
		images = append(images, r.add("distinct", registry.Options{Delay: time.Second}))
	}
	began := time.Now()
	var pods errgroup.Group
	for i, img := range images {
		pods.Go(func() error { return puller.ensure(r.Context(), img, fmt.Sprint("pod", i)) })
	}
	r.must(pods.Wait())
	return time.Since(began)
}

// BenchmarkDistinctPulls pulls 12 images, 3 at a time. The ideal is four times the quickest lone, direct pull.
// Each puller's time is the median of five rounds, in which the two take turns to go first.
func BenchmarkDistinctPulls(b *testing.B) {
	const count, rounds = 4 * benchLimit, 5
	node := startNative(b)
	r, alone, gated := pullers(b, node)
	gateBefore, runtimeBefore := cpuTime(r, node.gatePID), cpuTime(r, node.runtimePID)
	times := map[kubeletPuller][]time.Duration{}
	var ideals []time.Duration
	order := []kubeletPuller{alone, gated}
	for b.Loop() {
		for range rounds {
			ideals = append(ideals, count/benchLimit*timeDistinct(r, alone, 1))
			for _, puller := range order {
				times[puller] = append(times[puller], timeDistinct(r, puller, count))
			}
			slices.Reverse(order)
		}
	}
	median := func(all []time.Duration) float64 { return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() }
	ideal := slices.Min(ideals).Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ideal, "ideal-s")
	b.ReportMetric(median(times[alone])/ideal, "kubelet/ideal")
	b.ReportMetric(median(times[gated])/ideal, "gate/ideal")
	perPull := func(spent time.Duration, pulls int) float64 {
		return spent.Seconds() * 1000 / float64(b.N*rounds*pulls)
	}
	b.ReportMetric(perPull(cpuTime(r, node.gatePID)-gateBefore, count), "gate-cpu-ms/pull")
	b.ReportMetric(perPull(cpuTime(r, node.runtimePID)-runtimeBefore, 2*count+1), "runtime-cpu-ms/pull")
}

func cpuTime(r *rig, pid int) time.Duration {
	spent, err := cputime.Of(pid)
	r.must(err)
	return spent
}

// timeB is how long one pod waits for B just after 100 have asked for A.
func timeB(r *rig, puller kubeletPuller, layerA, layerB time.Duration) time.Duration {
	a, b := r.add("a", registry.Options{Delay: layerA}), r.add("b", registry.Options{Delay: layerB})
	var pods errgroup.Group
	for i := range 100 {
		pods.Go(func() error { return puller.ensure(r.Context(), a, fmt.Sprint("pod", i)) })
	}
	time.Sleep(200 * time.Millisecond) // the kubelet does not show who is in its queue
	began := time.Now()
	r.must(puller.ensure(r.Context(), b, "other"))
	waited := time.Since(began)
	r.must(pods.Wait())
	return waited
}

func BenchmarkPullBehindAHundred(b *testing.B) {
	for _, layerA := range []time.Duration{500 * time.Millisecond, 3 * time.Second} {
		const layerB = 500 * time.Millisecond
		b.Run(fmt.Sprintf("A=%s,B=%s", layerA, layerB), func(b *testing.B) {
			r, alone, gated := pullers(b, startNative(b))
			var kubelet, gate time.Duration
			for b.Loop() {
				kubelet += timeB(r, alone, layerA, layerB)
				gate += timeB(r, gated, layerA, layerB)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kubelet.Seconds()/float64(b.N), "kubelet-s")
			b.ReportMetric(gate.Seconds()/float64(b.N), "gate-s")
			b.ReportMetric(kubelet.Seconds()/gate.Seconds(), "times-sooner")
		})
	}
}

// BenchmarkImageStatus alternates direct calls with calls through the gate, and reports
// their medians. The gate's memory is read after those and 100 merged pulls.
func BenchmarkImageStatus(b *testing.B) {
	node := startNative(b)
	r := newRig(b, node.Node, benchLimit)
	identicalPulls(r)
	img := r.add("present", registry.Options{})
	r.succeed(r.pull(r.Runtime, pullRequest(img, "pod")))
	request := &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: img.Reference}}
	timed := func(client runtimeapi.ImageServiceClient) float64 {
		began := time.Now()
		if reply, err := client.ImageStatus(b.Context(), request); err != nil || reply.GetImage() == nil {
			b.Fatal(reply, err)
		}
		return float64(time.Since(began)) / float64(time.Microsecond)
	}
	var direct, gate []float64
	for b.Loop() {
		direct = append(direct, timed(runtimeapi.NewImageServiceClient(r.Runtime)))
		gate = append(gate, timed(runtimeapi.NewImageServiceClient(r.Gate)))
	}
	slices.Sort(direct)
	slices.Sort(gate)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct[b.N/2], "direct-µs")
	b.ReportMetric(gate[b.N/2], "gate-µs")
	b.ReportMetric(gate[b.N/2]/direct[b.N/2], "gate/direct")

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.gatePID))
	r.must(err)
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	r.must(err)
	b.ReportMetric(kib/1024, "gate-anon-MiB")
}
