package queue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

func TestOrder(t *testing.T) {
	priorities := map[string]int32{"low": -5, "high": 10, "critical": gateapi.CriticalPriority}
	for _, tt := range []struct {
		name       string
		priorities map[string]int32
		wait       time.Duration
		want       string
	}{
		{"no agent", nil, 0, "first l n m h c warm"},
		{"by priority, a merged pull by its highest", priorities, 0, "first c m h n l warm"},
		{"the oldest gets every fourth start", priorities, 2 * time.Minute, "first c m h warm n l"},
		{"the agent's lease has ended", priorities, 6 * time.Minute, "first l n m warm h c"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			simulate(t, gateapi.Limits{Parallel: 1}, func(t *testing.T, n *node) {
				for _, p := range [][2]string{
					{"first", "p"}, {"warm", ""}, {"l", "low"}, {"n", "unknown"},
					{"m", ""}, {"h", "high"}, {"m", "high"}, {"c", "critical"},
				} {
					n.pull(p[0], p[1])
				}
				n.setPods(tt.priorities)
				time.Sleep(tt.wait)
				if got := n.drain(7); got != tt.want {
					t.Errorf("order = %q, want %q", got, tt.want)
				}
			})
		})
	}
}

func TestFullRegistryHoldsUpNoOther(t *testing.T) {
	limits := gateapi.Limits{Parallel: 4, PerRegistry: 2, Registries: map[string]int{"docker.io": 1}}
	simulate(t, limits, func(t *testing.T, n *node) {
		for _, image := range []string{"a", "docker.io/b", "r.test/a", "r.test/b", "r.test/c", "s.test/a", "s.test/b"} {
			n.pull(image, "p")
		}
		n.wantStarted("a", "r.test/a", "r.test/b", "s.test/a")
		n.end("s.test/a", nil)
		n.end("s.test/b", nil)
		if got := n.q.Pulls()[3]; got.Image != "docker.io/library/b:latest" || got.Reason != "the limit of 1 at a time from docker.io is reached" {
			t.Errorf("first waiting pull = %+v", got)
		}
		n.end("a", nil)
		n.wantStarted("a", "r.test/a", "r.test/b", "s.test/a", "s.test/b", "docker.io/b")
	})
}

func TestBusyOtherRegistryStarvesNobody(t *testing.T) {
	simulate(t, gateapi.Limits{PerRegistry: 1}, func(t *testing.T, n *node) {
		n.setPods(map[string]int32{"high": 1})
		n.pull("r.test/i0", "high")
		n.pull("r.test/low", "low")
		time.Sleep(patience)
		for i := range maxOvertakes + 1 {
			other := fmt.Sprint("s.test/i", i)
			n.pull(other, "high")
			n.end(other, nil)
			n.pull(fmt.Sprint("r.test/i", i+1), "high")
			n.end(fmt.Sprint("r.test/i", i), nil)
		}
		if got := n.starts(); got[len(got)-1] != "r.test/low" {
			t.Errorf("started %v", got)
		}
	})
}

func TestCriticalSlot(t *testing.T) {
	simulate(t, gateapi.Limits{Parallel: 1, PerRegistry: 1, CriticalSlot: true}, func(_ *testing.T, n *node) {
		n.setPods(map[string]int32{"high": gateapi.CriticalPriority - 1, "critical": gateapi.CriticalPriority})
		n.pull("a", "p")
		n.pull("b", "high")
		n.wantStarted("a")
		n.pull("c", "critical")
		n.pull("d", "critical")
		n.wantStarted("a", "c")
		n.end("c", nil)
		n.wantStarted("a", "c", "d")
		n.end("a", nil)
		n.wantStarted("a", "c", "d", "b")
	})
}

func TestRateLimitDelaysAndNeverFails(t *testing.T) {
	simulate(t, gateapi.Limits{QPS: 2, Burst: 2}, func(t *testing.T, n *node) {
		for _, image := range []string{"a", "b", "c", "d", "e"} {
			n.pull(image, "p")
		}
		time.Sleep(499 * time.Millisecond)
		n.wantStarted("a", "b")
		if got := n.q.Pulls()[2].Reason; !strings.Contains(got, "2 pulls a second") {
			t.Errorf("reason = %q", got)
		}
		time.Sleep(2 * time.Millisecond)
		n.wantStarted("a", "b", "c")
		n.q.SetLimits(gateapi.Limits{QPS: 2, Burst: 2}) // a reload is no new burst
		n.wantStarted("a", "b", "c")
		n.q.SetLimits(gateapi.Limits{})
		n.wantStarted("a", "b", "c", "d", "e")
	})
}

func TestRandomLoadStaysWithinLimitsAndFinishes(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := gateapi.Limits{Parallel: 1 + random.IntN(5), PerRegistry: 1 + random.IntN(3), QPS: random.IntN(3), Burst: random.IntN(3)}
		simulate(t, limits, func(t *testing.T, n *node) {
			n.setPods(map[string]int32{"p0": 7, "p1": gateapi.CriticalPriority})
			var mu sync.Mutex
			active := map[string]int{}
			count := func(registry string, delta int) {
				mu.Lock()
				defer mu.Unlock()
				active[registry] += delta
				active[""] += delta
				if active[""] > limits.Parallel || active[registry] > limits.PerRegistry {
					t.Errorf("seed %d: %v in flight under %+v", seed, active, limits)
				}
			}
			seconds := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Second }
			var callers sync.WaitGroup
			for range 60 {
				registry := fmt.Sprintf("r%d.test", random.IntN(3))
				image := fmt.Sprintf("%s/i%d", registry, random.IntN(8))
				request := NewRequest(criRequest(image, fmt.Sprint("p", random.IntN(4))))
				takes, givesUp := seconds(20), time.Hour
				if random.IntN(3) == 0 {
					givesUp = seconds(30)
				}
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), givesUp)
					defer cancel()
					id, err := n.q.Do(ctx, request, func(context.Context) (string, error) {
						count(registry, 1)
						defer count(registry, -1)
						time.Sleep(takes)
						return image, nil
					})
					if id != image && (err == nil || givesUp == time.Hour) {
						t.Errorf("seed %d: pull of %s = %q, %v", seed, image, id, err)
					}
				})
				time.Sleep(seconds(3))
			}
			callers.Wait()
			time.Sleep(time.Minute)
			if pulls := n.q.Pulls(); len(pulls) > 0 || len(n.q.joinable) > 0 {
				t.Errorf("seed %d: left over: %+v", seed, pulls)
			}
		})
	}
}

func TestDockerHubsHostsShareOneLimit(t *testing.T) {
	simulate(t, gateapi.Limits{Registries: map[string]int{"docker.io": 1}}, func(_ *testing.T, n *node) {
		for _, image := range []string{"a", "index.docker.io/library/b", "registry-1.docker.io/library/c", "quay.io/d"} {
			n.pull(image, "p")
		}
		n.wantStarted("a", "quay.io/d")
	})
}

// fill puts count pulls behind a running one in a serial queue, and returns a function that lets them all end.
func fill(tb testing.TB, q *Queue[string], count int) (drain func()) {
	held := make(chan struct{})
	var last *pull[string]
	for i := range count + 1 {
		request := NewRequest(criRequest(fmt.Sprintf("registry%d.example/app%d", i%10, i), "p"))
		var err error
		if last, err = q.join(request, &caller{}, func(context.Context) (string, error) { <-held; return "", nil }); err != nil {
			tb.Fatal(err)
		}
	}
	return func() { close(held); <-last.done }
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	q := New[string](gateapi.Limits{Parallel: 1})
	defer fill(t, q, MaxWaiting)()
	if _, err := q.Do(t.Context(), NewRequest(criRequest("more", "p")), nil); !errors.Is(err, ErrFull) {
		t.Errorf("error = %v", err)
	}
}

// BenchmarkBacklog queues 500 and 5,000 pulls from ten registries in turn, and then lets them end.
func BenchmarkBacklog(b *testing.B) {
	run := func(count int) time.Duration {
		runtime.GC()
		start := time.Now()
		fill(b, New[string](gateapi.Limits{Parallel: 1, CriticalSlot: true}), count)()
		return time.Since(start)
	}
	var small, large time.Duration
	for b.Loop() {
		for range 10 { // so that a busy machine slows both sides alike
			small += run(500) / 10
		}
		large += run(5000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.Seconds()*1000/float64(b.N), "ms/500-pulls")
	b.ReportMetric(large.Seconds()*1000/float64(b.N), "ms/5000-pulls")
	b.ReportMetric(large.Seconds()/small.Seconds(), "ratio")
}
