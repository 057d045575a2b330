package cpus

import (
	"errors"
	"testing"

	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

// createClosed asks for another run of a container whose pod requires the agent.
func (n *node) createClosed(p *nodetest.Pod) (cpus string, err error) {
	c := workload.Container{ID: n.NextID(), Name: "a", Attempt: len(p.Runs["a"]), Resources: nodetest.ResourcesFor(p.SpecOf("a")), FailClosed: true}
	adjustment, err := n.Create(n.t.Context(), p.Sandbox, c, nil)
	return adjustment.CPUs.String(), err
}

func TestFailClosedContainerNeverStartsInThePool(t *testing.T) {
	for name, prepare := range map[string]func(*node) *nodetest.Pod{
		"it has run before": func(n *node) *nodetest.Pod {
			n.Hooked = false
			p := n.pod("p", guaranteed, 4000)
			n.Exit(p, "a", false)
			n.Hooked = true
			return p
		},
		"the API has not shown it": func(n *node) *nodetest.Pod {
			n.apiDown = true
			return n.sandbox("p", guaranteed, 4000)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			blocker := n.pod("blocker", guaranteed, 12000)
			p := prepare(n)
			n.settle()
			if cpus, err := n.createClosed(p); err == nil {
				t.Errorf("without room it starts on %q", cpus)
			}
			n.Remove(blocker)
			n.settle()
			n.Kernel.BeforeWrite.Set(func() error { return errors.New("read-only") })
			if cpus, err := n.createClosed(p); err == nil {
				t.Errorf("with the pool not cleared it starts on %q", cpus)
			}
			n.Kernel.BeforeWrite.Set(nil)
			if cpus, err := n.createClosed(p); cpus != "2-5" {
				t.Errorf("with room it gets %q (%v)", cpus, err)
			}
		})
	}
}

func TestFailClosedContainerRestartsOnItsGrant(t *testing.T) {
	n := newNode(t)
	p := n.pod("p", guaranteed, 2000)
	if n.Resize(p, "a", 16000) == nil {
		t.Fatal("setup: the resize fits")
	}
	n.Exit(p, "a", false)
	if cpus, err := n.createClosed(p); cpus != "2-3" {
		t.Errorf("it gets %q (%v)", cpus, err)
	}
}
