package cpus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// switchOff is a file without the duty, which also says nothing of what was reserved.
func switchOff(r *grants.Rules) {
	r.Mode, r.WindDown, r.Policy = config.Off, true, placement.Policy{}
}

func observe(r *grants.Rules) { r.Mode, r.WindDown = config.Observe, true }

// windDownCase is one kind of node, and one way to stop enforcing on it.
type windDownCase struct {
	*node
	change        func(*grants.Rules)
	nri, restarts bool
}

// stop switches the duty off, in the running agent or with a new one.
func (n windDownCase) stop() {
	n.change(&n.rules)
	if !n.restarts {
		n.must(n.SetRules(n.rules))
	}
	n.pass()
}

// pass lets the agent catch up, or replaces it.
func (n windDownCase) pass() {
	if n.restarts {
		n.startAgent()
	}
	n.Hooked = n.nri
	n.settle()
}

func eachWindDown(t *testing.T, play func(windDownCase), change ...func(*grants.Rules)) {
	for bits := range 8 {
		v1, nri, restarts := bits&1 != 0, bits&2 != 0, bits&4 != 0
		// Each way meets each pair of the other three.
		way, stop := "off", switchOff
		if v1 != nri != restarts {
			way, stop = "observe", observe
		}
		t.Run(fmt.Sprintf("%s v1=%t nri=%t restarts=%t", way, v1, nri, restarts), func(t *testing.T) {
			kernel := nodetest.NewKernel
			if v1 {
				kernel = nodetest.NewKernelV1
			}
			n := newNodeOn(t, kernel, change...)
			n.Hooked = nri
			play(windDownCase{n, stop, nri, restarts})
		})
	}
}

// expectUndone requires that every process and record has every CPU, and that the agent then keeps its hands off.
func (n *node) expectUndone() {
	n.t.Helper()
	all := n.rules.Machine.Online
	for _, p := range n.Pods {
		n.expect(p, "", all.String())
		for _, r := range p.Running() {
			n.expect(p, r.Name, all.String())
			if record := r.Resources; !record.CPUs.IsEmpty() && !all.IsSubsetOf(record.CPUs) || record.Mems.Len() == 1 {
				n.t.Errorf("the runtime records CPUs %s and nodes %s for %s/%s", record.CPUs, record.Mems, p.Name, r.Name)
			}
		}
	}
	if _, acts := n.Grants.Layout(); acts || n.Files.Enforced() {
		n.t.Errorf("the wind-down goes on: %q", n.left)
	}
}

func (n *node) expectFile(p *nodetest.Pod, want string) {
	n.t.Helper()
	if got, err := os.ReadFile(filepath.Join(n.Files.dirOf(p.Pod, "a"), "cpus")); string(got) != want+"\n" {
		n.t.Errorf("the file of %s says %q, want %s: %v", p.Name, got, want, err)
	}
}

func TestWindDownReturnsEachCPUWhenItsContainerEnds(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		web, first := n.pod("web", workload.Burstable, 500), n.pod("first", guaranteed, 2000)
		n.settle()
		second := n.pod("second", guaranteed, 2000, 500)
		n.settle()
		n.stop()
		n.expect(first, "a", "2-3")
		n.expect(second, "a", "4-5")
		n.expect(second, "b", "0-1,6-15")
		n.expect(web, "a", "0-1,6-15")

		late := n.pod("late", guaranteed, 2000)
		if !n.nri {
			n.pass()
		}
		n.expect(late, "a", "0-1,6-15")

		n.Remove(first)
		n.pass()
		n.expect(second, "a", "4-5")
		n.expect(web, "a", "0-3,6-15")
		n.expect(late, "a", "0-3,6-15")
		n.expectFile(web, "0-3,6-15")
		n.expectFile(second, "4-5")

		n.Exit(second, "a", false)
		n.must(n.Start(second, "a"))
		n.pass()
		n.expectUndone()
		n.expectFile(web, "0-15")
		n.expectFile(second, "0-15")
	})
}

func TestRestartedContainerStaysOffItsSiblingsKeptGrant(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		p := n.pod("p", guaranteed, 2000, 2000)
		n.settle()
		n.stop()
		n.Exit(p, "b", false)
		n.must(n.Start(p, "b"))
		if !n.nri {
			n.pass()
		}
		n.expect(p, "a", "2-3")
		n.expect(p, "b", "0-1,4-15")
	})
}

func TestResizeEndsAKeptGrant(t *testing.T) {
	for _, milli := range []int64{1000, 1500, 4000} {
		eachWindDown(t, func(n windDownCase) {
			p := n.pod("p", guaranteed, 2000)
			n.settle()
			n.stop()
			n.must(n.Change(p, p.Latest("a"), workload.Resources{MemoryLimit: 32 << 20}))
			n.pass()
			n.expect(p, "a", "2-3")
			n.must(n.Resize(p, "a", milli))
			n.pass()
			n.expectUndone()
		})
	}
}

func TestFixedCPUsAreKeptThroughAResizeAndHotplug(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		n.Hooked = true
		p, whole := fixedPod(n.node), n.rules.Machine
		n.stop()
		n.must(n.Resize(p, "a", 4000))
		n.pass()
		n.expect(p, "a", "2-3")
		n.setRules(func(r *grants.Rules) { r.Machine = numatest.Offline(whole, list("2")) })
		n.pass()
		n.expect(p, "a", "3")
		n.setRules(func(r *grants.Rules) { r.Machine = whole })
		n.expect(p, "a", "2-3")
		n.expect(p, "", "0-1,4-15")
	})
}

func TestKeptGrantEndsWithItsCPU(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		n.pod("p", guaranteed, 2000)
		n.settle()
		n.stop()
		n.setRules(func(r *grants.Rules) { r.Machine = numatest.Offline(r.Machine, list("2")) })
		n.expectUndone()
		n.expectNotices(grants.Lost, 1)
	})
}

func TestPinnedMemoryIsKeptUntilItsLimitRises(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		p := n.pod("p", guaranteed, 1500)
		n.settle()
		n.stop()
		if mems := p.Latest("a").Resources.Mems; mems.Len() != 1 || !n.Grants.WindingDown() {
			n.t.Errorf("its memory is on nodes %s; winding down: %t", mems, n.Grants.WindingDown())
		}
		p.Edit(annotate("changed", "true"))
		n.must(n.Change(p, p.Latest("a"), workload.Resources{MemoryLimit: 128 << 20}))
		n.settle()
		n.expectUndone()
	}, func(r *grants.Rules) { r.Policy.Memory.Static = true })
}

func TestGrantThatIsOnlyInItsCgroupIsKept(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		n.Hooked = false
		gone := n.pod("gone", guaranteed, 2000)
		n.settle()
		p, enforcing := n.sandbox("gpu", guaranteed, 2000), n.rules
		n.must(n.Start(p, "a", "NVIDIA_VISIBLE_DEVICES=0"))
		n.settle()
		n.Remove(gone)
		n.stop()
		n.expect(p, "a", "4-5")
		n.expect(p, "", "0-3,6-15")
		n.setRules(func(r *grants.Rules) { *r = enforcing })
		n.expect(p, "a", "4-5")
	})
}

func TestSwitchingOnAgainMovesNoKeptGrant(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		gone, enforcing := n.pod("gone", guaranteed, 2000), n.rules
		n.settle()
		kept := n.pod("kept", guaranteed, 2000)
		n.settle()
		n.stop()
		n.Remove(gone)
		late := n.pod("late", guaranteed, 2000)
		n.pass()
		n.setRules(func(r *grants.Rules) { *r = enforcing })
		n.expect(kept, "a", "4-5")
		n.expect(late, "a", "2-3")
		n.expect(late, "", "6-15")
	})
}

func TestReleaseEndsAWindDownAtOnce(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		p := n.pod("p", guaranteed, 2000)
		n.settle()
		n.stop()
		n.setRules(release)
		n.expect(p, "a", "0-15")
		if left := n.Undo(n.t.Context(), noQuotasLeft).all(); len(left) > 0 || n.Files.Enforced() {
			n.t.Errorf("left: %q", left)
		}
	})
}

func TestObservingGoesOnDuringAWindDown(t *testing.T) {
	n := newNode(t)
	n.pod("kept", guaranteed, 2000)
	n.setRules(observe)
	n.pod("late", guaranteed, 2000)
	var got []string
	for _, p := range n.Grants.View().Pods {
		got = append(got, fmt.Sprintf("%s would have %s and has %q", p.Name, p.Containers[0].Grant.CPUs, p.Containers[0].Kept.CPUs))
	}
	if want := []string{`kept would have 2-3 and has "2-3"`, `late would have 4-5 and has ""`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyWhatWasEnforcedIsWoundDown(t *testing.T) {
	for name, stop := range map[string]func(*grants.Rules){"off": switchOff, "observe": observe} {
		for history, prepare := range map[string]func() *node{
			"never enforced": func() *node { return newNode(t, stop) },
			"wound down":     func() *node { n := newNode(t); n.setRules(stop); return n },
		} {
			n := prepare()
			n.Kernel.Set(n.tree.Root(), list("4-15"))
			n.EarlierPlugin.CPUs = list("4-5")
			p := n.pod("p", guaranteed, 2000)
			n.setRules(stop)
			n.startAgent()
			if n.expect(p, "", "4-15"); n.Writer.Writes() != 0 || n.Updates != 0 || p.Latest("a").Annotations != nil {
				t.Errorf("%s, %s: %d writes, %d updates and the annotations %v", name, history, n.Writer.Writes(), n.Updates, p.Latest("a").Annotations)
			}
		}
	}
}

func TestWindDownLeavesAStaticKubeletsContainers(t *testing.T) {
	eachWindDown(t, func(n windDownCase) {
		p := n.pod("p", guaranteed, 2000)
		n.must(n.Change(p, p.Latest("a"), workload.Resources{CPUs: list("14-15")}))
		n.stop()
		n.expect(p, "a", "14-15")
		if n.expect(p, "", "0-15"); n.Updates != 0 || n.Grants.WindingDown() {
			n.t.Errorf("%d updates; left: %q", n.Updates, n.left)
		}
	}, func(r *grants.Rules) { r.KubeletPinsCPUs = true })
}

func TestWindDownLastsUntilAllIsUndone(t *testing.T) {
	n := newNode(t)
	p := n.pod("p", guaranteed, 2000)
	n.setRules(switchOff)
	n.must(n.Resize(p, "a", 500))
	n.UpdateErr = errInjected
	n.settle()
	lifted := func(context.Context) error { return errors.New("a quota is not back") }
	want := []string{"the runtime records an old cpuset for default/p/a: an injected failure", "a quota is not back"}
	if left := n.Undo(t.Context(), lifted).all(); !slices.Equal(left, want) || !n.Grants.WindingDown() {
		t.Errorf("left: %q", left)
	}
	n.UpdateErr = nil
	n.must(n.Change(p, p.Latest("a"), workload.Resources{CPUs: n.rules.Possible}))
	silent := nodetest.NewSystemd(nil)
	silent.Fail.Set(func() error { return errInjected })
	n.Writer = cgroup.NewWriter(n.tree, silent)
	want = []string{systemdMayHold + ": an injected failure"}
	if left := n.Undo(t.Context(), noQuotasLeft).all(); !slices.Equal(left, want) || !n.Grants.WindingDown() {
		t.Errorf("left: %q", left)
	}
	n.startAgent()
	n.expectUndone()
}
