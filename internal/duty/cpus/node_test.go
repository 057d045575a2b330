package cpus

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

var list = cpuset.MustParse

// node is a real Pinner on a fake node. That has two NUMA nodes, with CPUs 0-7 and 8-15, and reserves 0-1 strictly.
type node struct {
	*Pinner
	*nodetest.Node
	t            testing.TB
	tree         *cgroup.Tree
	rules        grants.Rules
	dir, journal string
	// units is the systemd that the agent talks to.
	units cgroup.Units
	// apiDown empties the pod cache.
	apiDown bool
	// left is what a wind-down last had left to undo.
	left []string

	mu      sync.Mutex
	notices []grants.Notice
}

func newNode(t testing.TB, change ...func(*grants.Rules)) *node {
	return newNodeOn(t, nodetest.NewKernel, change...)
}

func newNodeOn(t testing.TB, kernel func(testing.TB, cpuset.Set) *nodetest.Kernel, change ...func(*grants.Rules)) *node {
	machine := numatest.Spec{Sockets: 2, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 4, Threads: 2, Adjacent: true}.Machine()
	n := &node{t: t, dir: t.TempDir(), journal: t.TempDir(), units: nodetest.NewSystemd(nil), rules: grants.Rules{
		Mode: config.Enforce, Partitions: true, Machine: machine, Possible: machine.Online,
		Policy: placement.Policy{Static: true, Reserved: list("0-1"), Options: placement.CPUOptions{StrictReservation: true}},
	}}
	for _, f := range change {
		f(&n.rules)
	}
	n.Node = nodetest.NewNode(t, kernel(t, n.rules.Machine.Online))
	tree, err := cgroup.FindTree(n.Kernel.Mount, "")
	n.must(err)
	n.tree = tree.WithFiles(n.Kernel)
	n.startAgent()
	return n
}

func singleNode(r *grants.Rules) { r.Policy.Topology.Policy = placement.TopologySingleNode }

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// startAgent replaces the agent by one that knows nothing.
func (n *node) startAgent() {
	n.t.Helper()
	manager := grants.New(n.spec, func(notice grants.Notice) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.notices = append(n.notices, notice)
	}, time.Now)
	n.Pinner = &Pinner{
		Grants: manager, Writer: cgroup.NewWriter(n.tree, n.units).WithPartitions(n.journal), Runtime: nodetest.CRI{Node: n.Node},
		Files: NewFiles(n.dir), Root: n.Node.Root, Log: slog.New(slog.DiscardHandler), Changed: func() {},
	}
	n.must(n.SetRules(n.rules))
	n.must(n.ListRuntime(n.t.Context()))
	n.Plugin, n.Hooked = n.Pinner, true
	n.settle()
}

func (n *node) spec(uid string) *corev1.Pod {
	if n.apiDown {
		return nil
	}
	return n.Spec(uid)
}

func (n *node) setRules(change func(*grants.Rules)) {
	n.t.Helper()
	change(&n.rules)
	n.Kernel.SetOnline(n.rules.Machine.Online)
	n.must(n.SetRules(n.rules))
	n.settle()
}

// settle runs the agent's loop until it has nothing left to do.
func (n *node) settle() (notes []string) {
	n.t.Helper()
	for range 2 {
		var err error
		n.must(n.ListRuntime(n.t.Context()))
		notes, err = n.Reconcile(n.t.Context())
		n.must(err)
		if n.Grants.WindingDown() {
			n.left = n.Undo(n.t.Context(), noQuotasLeft).all()
		}
	}
	return notes
}

// sandbox starts a pod without its containers, which are named a, b and so on.
func (n *node) sandbox(name string, qos workload.QoS, milli ...int64) *nodetest.Pod {
	p := n.Bind(name, qos, milli...)
	n.RunSandbox(p)
	return p
}

// pod starts a pod with all its containers.
func (n *node) pod(name string, qos workload.QoS, milli ...int64) *nodetest.Pod {
	n.t.Helper()
	p := n.sandbox(name, qos, milli...)
	for _, c := range p.Spec.Spec.Containers {
		n.must(n.Start(p, c.Name))
	}
	return p
}

func (n *node) expect(p *nodetest.Pod, name, want string) {
	n.t.Helper()
	if got := n.CPUs(p, name).String(); got != want {
		n.t.Errorf("%s/%s runs on %s, want %s", p.Name, name, got, want)
	}
}

func (n *node) expectNotices(kind grants.Kind, want int) {
	n.t.Helper()
	if got := slices.DeleteFunc(slices.Clone(n.notices), func(x grants.Notice) bool { return x.Kind != kind }); len(got) != want {
		n.t.Errorf("%d notices of %s, want %d: %v", len(got), kind, want, got)
	}
}

func noQuotasLeft(context.Context) error { return nil }
