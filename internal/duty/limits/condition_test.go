package limits

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
)

func TestCondition(t *testing.T) {
	for _, c := range []struct {
		name string
		// finish follows a resize from 2 CPUs to 4.
		finish func(*node, *fakePod)
		want   string
	}{
		{"applied", func(n *node, p *fakePod) { n.apply(p, "2-5") }, "True Verified 2"},
		{"applied twice", func(n *node, p *fakePod) { n.apply(p, "2-5"); p.ask(1000, 64); n.apply(p, "2") }, "True Verified 3"},
		{"in progress", func(*node, *fakePod) {}, ""},
		{"refused", func(_ *node, p *fakePod) { p.c.Problem = &grants.Problem{Kind: grants.ResizeRefused} }, "False ResizeRefused 2"},
		{"refused and taken back", func(n *node, p *fakePod) {
			p.c.Problem = &grants.Problem{Kind: grants.ResizeRefused}
			p.ask(2000, 64)
			n.apply(p, "2-3")
			n.put(p.dir, files{cgroup.CPUMax: "400000 100000", cgroup.CPUWeight: "157"})
		}, "True Verified 3"},
		{"refused, and another container is resized", func(_ *node, p *fakePod) {
			p.c.Problem = &grants.Problem{Kind: grants.ResizeRefused}
			p.ask(2000, 64)
		}, ""},
		{"restarted short", func(n *node, p *fakePod) { n.apply(p, "2-3"); p.c.Problem = &grants.Problem{Kind: grants.Shortfall} }, "False PlacementShortfall 2"},
		{"the grant has not followed", func(n *node, p *fakePod) { n.apply(p, "2-3") }, "False CpusetDiffers 2"},
		{"a parent withholds CPUs", func(n *node, p *fakePod) {
			n.apply(p, "2-5")
			n.put(p.leaf, files{"cpuset.cpus.effective": "2-3"})
		}, "False CpusetDiffers 2"},
		{"its memory nodes have not followed", func(n *node, p *fakePod) {
			n.apply(p, "2-5")
			p.c.Grant.Mems = cpuset.Of(0, 1)
			n.put(p.leaf, files{"cpuset.mems.effective": "0"})
		}, "False CpusetDiffers 2"},
		{"still on its old grant", func(n *node, p *fakePod) { p.ask(1500, 64); n.apply(p, "") }, "False CpusetDiffers 3"},
		{"the runtime has another size", func(n *node, p *fakePod) { n.apply(p, "2-5"); p.c.Resources.Shares = 2048 }, "False RuntimeDiffers 2"},
		{"not restarted yet", func(n *node, p *fakePod) {
			n.apply(p, "2-5")
			p.c.State, p.c.Resources.Shares = workload.Exited, 2048
		}, "False ContainerNotStarted 2"},
		{"crashed at the new size", func(n *node, p *fakePod) { n.apply(p, "2-5"); p.c.State = workload.Exited }, "True Verified 2"},
		{"no cgroup", func(n *node, p *fakePod) { n.apply(p, "2-5"); p.c.ID = "elsewhere" }, "Unknown CgroupUnreadable 2"},
		{"while the agent was away", func(n *node, p *fakePod) {
			n.apply(p, "2-5")
			n.restart()
			p.newer = p.cached.DeepCopy()
			p.newer.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize"}}
		}, "True Verified 2"},
	} {
		scenario(t, c.name, func(n *node) {
			p := n.run(2000, 64, "2-3")
			n.period()
			p.ask(4000, 64)
			c.finish(n, p)
			n.period()
			n.restart()
			n.period()
			if n.expectCondition(p, c.want); n.patches > 1 {
				n.t.Errorf("%d patches", n.patches)
			}
		})
	}
}

func TestConditionWrites(t *testing.T) {
	scenario(t, "none for another change of spec", func(n *node) {
		p := n.run(500, 64, "")
		p.edit(func(spec *corev1.Pod) { spec.Generation, spec.Status.ObservedGeneration = 2, 2 })
		n.period()
		if n.period(); n.patches != 0 || n.gets != 1 {
			n.t.Errorf("%d patches and %d gets", n.patches, n.gets)
		}
	})

	scenario(t, "one where the API server drops the generation", func(n *node) {
		n.dropsGeneration = true
		p := n.run(500, 64, "")
		n.period()
		p.ask(700, 64)
		n.apply(p, "")
		n.period()
		patches := n.patches
		n.period()
		if n.period(); n.patches != patches {
			n.t.Errorf("%d more patches at rest", n.patches-patches)
		}
		n.expectCondition(p, "True Verified 0")
	})

	scenario(t, "a failed one is tried again, and release takes it back", func(n *node) {
		p := n.run(500, 64, "")
		n.period()
		p.ask(700, 64)
		n.apply(p, "")
		n.patchErr = errors.New("forbidden")
		if n.period(); n.patches < 2 || n.patches > 6 || n.count(Unpublished) != 1 || len(n.Findings()) != 1 {
			n.t.Errorf("%d patches in 10 s; notices %v; findings %v", n.patches, n.notices, n.Findings())
		}
		n.patchErr = nil
		n.period()
		n.period()
		n.expectCondition(p, "True Verified 2")
		if n.Withdraw(n.t.Context(), []*corev1.Pod{p.cached}) == nil {
			n.t.Error("the condition counts as gone before it is seen to be")
		}
		n.must(n.Withdraw(n.t.Context(), []*corev1.Pod{p.cached}))
		n.expectCondition(p, "")
	})
}
