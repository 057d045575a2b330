package cpus

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

const guaranteed = workload.Guaranteed

func annotate(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
}

func TestGrantIsExclusiveWhenTheHookReturns(t *testing.T) {
	n := newNode(t)
	burstable, fractional := n.pod("b", workload.Burstable, 2000), n.pod("f", guaranteed, 1500)
	pinned := n.pod("p", guaranteed, 2000, 500)
	n.must(n.Start(pinned, "ephemeral"))
	n.expect(pinned, "a", "2-3")
	for _, name := range []string{"", "b", "ephemeral"} {
		n.expect(pinned, name, "4-15")
	}
	n.expect(burstable, "a", "4-15")
	n.expect(fractional, "a", "4-15")
	n.expect(n.sandbox("later", guaranteed, 100), "", "4-15")
	n.Remove(pinned)
	n.settle()
	n.expect(burstable, "a", "2-15")
	if n.Updates != 0 {
		t.Errorf("%d runtime updates, want none", n.Updates)
	}
}

func TestPodIsReservedWholeOrNotAtAll(t *testing.T) {
	n := newNode(t)
	first, second := n.sandbox("first", guaranteed, 4000, 4000), n.sandbox("second", guaranteed, 4000, 4000)
	n.must(n.Start(first, "a"))
	for range 3 {
		if err := n.Start(second, "a"); err == nil {
			t.Fatal("the second pod took what the first still needs")
		}
	}
	n.expectNotices(grants.Refused, 1)
	n.must(n.Start(first, "b"))
	n.Remove(first)
	n.must(n.Start(second, "a"))
}

func TestDeferredSizeOfALaterContainerIsNotReserved(t *testing.T) {
	n := newNode(t)
	p := n.sandbox("p", guaranteed, 2000, 20000).Edit(func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "b", AllocatedResources: nodetest.Container("b", 2000).Resources.Requests}}
	})
	n.must(n.Start(p, "a"))
	if got := n.CPUs(p, "").Len(); got != 10 {
		t.Errorf("the pool has %d CPUs, want 10", got)
	}
}

func TestFinishedInitContainerHoldsNothing(t *testing.T) {
	n := newNode(t)
	p := n.sandbox("p", guaranteed, 2000).Edit(func(pod *corev1.Pod) { pod.Spec.InitContainers = []corev1.Container{nodetest.Container("init", 6000)} })
	n.must(n.Start(p, "init"))
	n.expect(p, "init", "2-7")
	n.Exit(p, "init", true)
	n.must(n.Start(p, "a"))
	if pool := n.CPUs(p, ""); pool.Len() != 12 || pool.Overlaps(n.CPUs(p, "a")) {
		t.Errorf("the pool is %s beside %s", pool, n.CPUs(p, "a"))
	}
}

func TestPodsThatGetNoGrant(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"declined":            annotate(workload.ExclusiveCPUsAnnotation, "false"),
		"pod-level resources": func(pod *corev1.Pod) { pod.Spec.Resources = new(nodetest.Container("", 2000).Resources) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			p := n.sandbox("p", guaranteed, 2000).Edit(change)
			n.must(n.Start(p, "a"))
			n.expect(p, "a", "2-15")
		})
	}
}

func TestHookNeedsNoAPIServer(t *testing.T) {
	n := newNode(t)
	n.apiDown = true
	n.expect(n.pod("p", guaranteed, 2000), "a", "2-3")
}

func TestFailedWriteRollsTheGrantBack(t *testing.T) {
	n := newNode(t)
	p := n.sandbox("p", guaranteed, 2000)
	n.Kernel.BeforeWrite.Set(func() error { return errors.New("no space") })
	if err := n.Start(p, "a"); err == nil || !strings.Contains(err.Error(), "no space") {
		t.Fatalf("got %v", err)
	}
	n.Kernel.BeforeWrite.Set(nil)
	n.settle()
	n.expect(p, "", "2-15")
}

func TestGrantOutlastsItsContainerAndSandbox(t *testing.T) {
	n := newNode(t)
	gone, p := n.pod("gone", guaranteed, 2000), n.pod("p", guaranteed, 2000)
	n.Remove(gone)
	n.Exit(p, "a", false)
	p.Ready = false
	n.SandboxStopped(p.Sandbox)
	n.settle()
	p.Ready = true
	n.must(n.Start(p, "a"))
	n.expect(p, "a", "4-5")
}

func TestResizeMovesTheSetInTheSameCall(t *testing.T) {
	n := newNode(t)
	shared, p := n.pod("s", workload.BestEffort, 0), n.pod("p", guaranteed, 2000)
	for _, step := range []struct {
		milli      int64
		cpus, pool string
	}{{4000, "2-5", "6-15"}, {2000, "2-3", "4-15"}, {1500, "2-15", "2-15"}, {2000, "2-3", "4-15"}} {
		n.must(n.Resize(p, "a", step.milli))
		n.expect(p, "a", step.cpus)
		n.expect(p, "", step.pool)
		n.expect(shared, "a", step.pool)
	}
	n.expectNotices(grants.Lost, 1)
	if n.Updates != 0 {
		t.Errorf("%d updates of the agent's own, want none", n.Updates)
	}
}

func TestRefusedResizeKeepsTheGrantAndCompletesLater(t *testing.T) {
	n := newNode(t, singleNode)
	p, neighbour := n.pod("p", guaranteed, 2000), n.pod("n", guaranteed, 4000)
	for range 3 {
		if err := n.Resize(p, "a", 4000); err == nil {
			t.Fatal("a resize that needs a move was allowed")
		}
	}
	n.expectNotices(grants.ResizeRefused, 1)
	n.Exit(p, "a", false)
	n.must(n.Start(p, "a"))
	n.expect(p, "a", "2-3")
	n.startAgent()
	n.expect(p, "a", "2-3")
	n.must(n.Resize(p, "a", 3000)) // it asks for less than before
	n.Remove(neighbour)
	n.settle()
	n.expect(p, "a", "2-4")
}

func TestResizeMovesOnlyWhenAllowed(t *testing.T) {
	n := newNode(t, singleNode, func(r *grants.Rules) { r.AllowMove = true })
	p, _ := n.pod("p", guaranteed, 2000), n.pod("n", guaranteed, 4000)
	n.must(n.Resize(p, "a", 4000))
	n.expect(p, "a", "8-11")
	n.expect(p, "", "2-3,12-15")
	n.expectNotices(grants.Moved, 1)
}

func TestUpdateThatFailsAfterTheHookLeaksNothing(t *testing.T) {
	for name, milli := range map[string]int64{"growth": 6000, "shrink": 2000, "to the pool": 500} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(t)
				p := n.pod("p", guaranteed, 4000)
				n.UpdateErr = errors.New("runc failed")
				if err := n.Resize(p, "a", milli); !errors.Is(err, n.UpdateErr) {
					t.Fatalf("got %v", err)
				}
				other := n.pod("other", guaranteed, 2000)
				n.expect(p, "a", "2-5")
				if n.CPUs(other, "a").Overlaps(list("2-5")) || n.CPUs(other, "").Overlaps(list("2-5")) {
					t.Errorf("another pod runs on %s and %s", n.CPUs(other, "a"), n.CPUs(other, ""))
				}
				n.Remove(other)
				time.Sleep(time.Minute)
				n.settle()
				n.expect(p, "a", "2-5")
				n.expect(p, "", "6-15")
			})
		})
	}
}

func TestOnlyTheStartWaitsForSystemd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.Writer = cgroup.NewWriter(n.tree, n.Systemd)
		web, db := n.pod("web", workload.Burstable, 100), n.sandbox("db", guaranteed, 2000)
		n.settle()
		n.Systemd.Delay.Set(func(string) { time.Sleep(100 * time.Millisecond) })
		began := time.Now()
		n.Pause = func() {
			if took := time.Since(began); took > 0 {
				t.Errorf("the creation waited %s", took)
			}
		}
		n.must(n.Start(db, "a"))
		// The kubelet sets the weight of the class, which has systemd write the cpuset that it has.
		n.Systemd.Record("kubepods-burstable.slice")
		n.expect(db, "a", "2-3")
		n.expect(web, "a", "4-15")
		time.Sleep(time.Minute)
	})
}

// The fake runtime fails the test if systemd is called for a scope that runc is still setting up.
func TestSystemdLearnsOfAContainerOnlyOnceItHasStarted(t *testing.T) {
	for _, hooked := range []bool{true, false} {
		n := partitioned(t)
		n.Hooked, n.Pause = hooked, func() {
			n.must(n.ListRuntime(t.Context()))
			n.Grants.Reconcile()
			n.must(n.Enforce(t.Context()))
		}
		p := n.pod("p", guaranteed, 2000, 500)
		n.settle()
		for name, want := range map[string]string{"a": "2-3", "b": "4-15"} {
			if got := n.Systemd.AllowedCPUs(filepath.Base(n.ScopeDir(p, p.Latest(name).ID))); got.String() != want {
				t.Errorf("with hooks %t, systemd has CPUs %q for %s, want %s", hooked, got, name, want)
			}
		}
	}
}
