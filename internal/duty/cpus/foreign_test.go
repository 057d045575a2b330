package cpus

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

func TestAnotherPluginsCpusetOutlastsRestarts(t *testing.T) {
	theirs := workload.Resources{CPUs: list("12-13"), Mems: list("1")}
	for name, create := range map[string]func(*node, *nodetest.Pod){
		"set before the agent's hook": func(n *node, p *nodetest.Pod) { n.EarlierPlugin = theirs; n.must(n.Start(p, "a")) },
		"set before the agent's hook, and resized": func(n *node, p *nodetest.Pod) {
			n.EarlierPlugin = theirs
			n.must(n.Start(p, "a"))
			n.must(n.Resize(p, "a", 700))
		},
		"set after the agent's hook": func(n *node, p *nodetest.Pod) { n.LaterPlugin = theirs; n.must(n.Start(p, "a")) },
		"set after the agent's hook, and resized": func(n *node, p *nodetest.Pod) {
			n.LaterPlugin = theirs
			n.must(n.Start(p, "a"))
			n.must(n.Resize(p, "a", 700))
		},
		"set and resized while the agent is down": func(n *node, p *nodetest.Pod) {
			n.Hooked, n.EarlierPlugin = false, theirs
			n.must(n.Start(p, "a"))
			n.must(n.Resize(p, "a", 700))
			n.startAgent()
		},
		"set while the agent observes": func(n *node, p *nodetest.Pod) {
			n.setRules(func(r *grants.Rules) { r.Mode = config.Observe })
			n.EarlierPlugin = theirs
			n.must(n.Start(p, "a"))
			n.setRules(func(r *grants.Rules) { r.Mode = config.Enforce })
		},
		"set while the agent is down": func(n *node, p *nodetest.Pod) {
			n.Hooked, n.EarlierPlugin = false, theirs
			n.must(n.Start(p, "a"))
			n.startAgent()
		},
		"set before the agent has connected again": func(n *node, p *nodetest.Pod) {
			n.Hooked, n.EarlierPlugin = false, theirs
			n.must(n.Start(p, "a"))
			n.Connect()
		},
		"beside a grant": func(n *node, p *nodetest.Pod) {
			n.must(n.Start(p, "b"))
			n.EarlierPlugin = theirs
			n.must(n.Start(p, "a"))
		},
	} {
		onEachRuntime(t, name, func(t *testing.T, n *node) {
			sizes := []int64{500}
			if name == "beside a grant" {
				sizes = append(sizes, 2000)
			}
			p := n.sandbox("p", guaranteed, sizes...)
			create(n, p)
			for _, step := range []struct {
				name string
				do   func()
			}{
				{"at first", func() {}},
				{"after a restart of the runtime", n.Connect},
				{"after a restart of the agent", n.startAgent},
				{"after a restart of both", func() { n.startAgent(); n.Connect() }},
				{"after a release", func() { n.setRules(release) }},
			} {
				step.do()
				n.settle()
				if record, cpus := p.Latest("a").Resources, n.CPUs(p, "a"); !cpus.Equal(theirs.CPUs) || !record.CPUs.Equal(theirs.CPUs) || !record.Mems.Equal(theirs.Mems) {
					t.Fatalf("%s it runs on %s, and the runtime records CPUs %s and nodes %s", step.name, cpus, record.CPUs, record.Mems)
				}
			}
		})
	}
}

func TestOwnGrantIsNeverTakenForAnotherPlugins(t *testing.T) {
	for name, grant := range map[string]func(*node) *nodetest.Pod{
		"given at creation": func(n *node) *nodetest.Pod { return n.pod("p", guaranteed, 2000) },
		"given at creation, with the CPU files as its only mark": func(n *node) *nodetest.Pod {
			p := n.pod("p", guaranteed, 2000)
			p.Latest("a").Annotations = nil
			return p
		},
		"given through the CRI": func(n *node) *nodetest.Pod { n.Hooked = false; return n.pod("p", guaranteed, 2000) },
		"given in a resize": func(n *node) *nodetest.Pod {
			p := n.pod("p", guaranteed, 500)
			n.must(n.Resize(p, "a", 2000))
			return p
		},
		"given in a resize, and outgrown without the agent": func(n *node) *nodetest.Pod {
			p := n.pod("p", guaranteed, 500)
			n.must(n.Resize(p, "a", 2000))
			p.Edit(func(pod *corev1.Pod) { pod.Annotations = map[string]string{workload.FixedCPUsAnnotation: "true"} })
			n.Hooked = false
			n.must(n.Resize(p, "a", 3000))
			return p
		},
		"given in a resize, over another plugin's cpuset": func(n *node) *nodetest.Pod {
			n.EarlierPlugin.CPUs = list("12-13")
			p := n.pod("p", guaranteed, 500)
			n.must(n.Resize(p, "a", 2000))
			return p
		},
	} {
		for _, restart := range []bool{false, true} {
			onEachRuntime(t, name, func(t *testing.T, n *node) {
				p := grant(n)
				n.settle()
				n.expect(p, "a", "2-3")
				if release(&n.rules); restart {
					n.startAgent()
				}
				n.setRules(func(*grants.Rules) {})
				n.expect(p, "a", "0-15")
			})
		}
	}
}
