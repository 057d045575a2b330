package imagegc

import (
	"fmt"
	"runtime"
	"testing"
	"time"
)

// BenchmarkCollect runs whole passes over 1,000 and 10,000 images in turn, with
// the ledger on disk and the runtime in memory. There are 100 containers, 10
// keep patterns, and one image in a hundred is due.
func BenchmarkCollect(b *testing.B) {
	p := Policy{MaxAge: time.Hour, MinAge: time.Minute, HighPercent: 85, LowPercent: 80}
	for i := range 10 {
		p.Keep = append(p.Keep, fmt.Sprintf("registry.example/base%d/*", i))
	}
	pass := func(images int) time.Duration {
		names := make([]string, images)
		for i := range names {
			names[i] = fmt.Sprintf("registry.example/team%d/app%d:v1", i%50, i)
		}
		n := newNode(names...)
		for _, name := range names[images-100:] {
			n.containers = append(n.containers, Use{Image: idOf(name), Reason: Container})
		}
		c := n.aged(b, names[:images/100]...)
		runtime.GC()
		start := time.Now()
		if _, err := c.Collect(b.Context(), p); err != nil || len(n.removed) != images/100 {
			b.Fatalf("removed %d images: %v", len(n.removed), err)
		}
		return time.Since(start)
	}
	reportGrowth(b, 1000, pass)
}

// BenchmarkSweep runs a pass that removes half of 500 images beside 250 containers, and one at ten times that size, in turn.
func BenchmarkSweep(b *testing.B) {
	pass := func(images int) time.Duration {
		names := make([]string, images)
		for i := range names {
			names[i] = fmt.Sprintf("registry.example/team%d/app%d:v1", i%50, i)
		}
		n := newNode(names...)
		for _, name := range names[images/2:] {
			n.containers = append(n.containers, Use{Image: idOf(name), Reason: Container})
		}
		c := n.aged(b, names[:images/2]...)
		runtime.GC()
		start := time.Now()
		if _, err := c.Collect(b.Context(), Policy{MaxAge: time.Hour}); err != nil || len(n.removed) != images/2 {
			b.Fatalf("removed %d images: %v", len(n.removed), err)
		}
		return time.Since(start)
	}
	reportGrowth(b, 500, pass)
}

// reportGrowth times a pass over that many images and one over ten times as many, in turn.
func reportGrowth(b *testing.B, images int, pass func(images int) time.Duration) {
	var small, large time.Duration
	for b.Loop() {
		// Both sides run about equally long, so that a busy machine slows them alike.
		for range 10 {
			small += pass(images) / 10
		}
		large += pass(10 * images)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%d-images", images))
	b.ReportMetric(large.Seconds()*1000/float64(b.N), fmt.Sprintf("ms/%d-images", 10*images))
	b.ReportMetric(large.Seconds()/small.Seconds(), "ratio")
}
