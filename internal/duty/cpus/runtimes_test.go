package cpus

import (
	"fmt"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

// onEachRuntime runs a test on a new node with containerd, and on one with CRI-O.
func onEachRuntime(t *testing.T, name string, test func(*testing.T, *node)) {
	for runtime, crio := range map[string]bool{"containerd": false, "CRI-O": true} {
		t.Run(name+" on "+runtime, func(t *testing.T) {
			n := newNode(t)
			n.CRIO = crio
			test(t, n)
		})
	}
}

func TestASandboxedPodGetsNoGrantAndIsToldWhy(t *testing.T) {
	for name, c := range map[string]struct {
		lowLevel nodetest.LowLevel
		handler  string
		// foreseen is true where the sandbox shows before a container is created.
		foreseen bool
	}{
		"gVisor":                    {nodetest.GVisor, "runsc", true},
		"gVisor under another name": {nodetest.GVisor, "", true},
		"Kata":                      {nodetest.Kata, "kata-qemu", true},
		"Kata under another name":   {nodetest.Kata, "vm", false},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			web := n.pod("web", workload.Burstable, 500)
			p := n.Bind("p", guaranteed, 2000)
			p.LowLevel, p.Handler = c.lowLevel, c.handler
			n.RunSandbox(p)
			n.must(n.Start(p, "a"))
			if r := p.Latest("a"); c.foreseen && (r.Files != "" || !r.Resources.CPUs.IsEmpty()) {
				t.Errorf("it was created with the mount %q and CPUs %s", r.Files, r.Resources.CPUs)
			}
			for _, step := range []func(){func() { n.settle() }, n.startAgent} {
				step()
				n.expect(web, "a", "2-15")
				view := n.Grants.ViewOf("p")
				if got := view.Pods[0].Containers[0]; !got.Grant.CPUs.IsEmpty() || got.Problem == nil || got.Problem.Reason != grants.ReasonSandboxed {
					t.Errorf("it has the grant %s and the problem %+v", got.Grant.CPUs, got.Problem)
				}
				if got := layoutCondition(view); got.Status != corev1.ConditionFalse || got.Reason != grants.ReasonSandboxed {
					t.Errorf("the condition is %+v", got)
				}
			}
			if n.Updates != 0 {
				t.Errorf("the runtime got %d updates", n.Updates)
			}
		})
	}
}

func TestAContainerOutsideItsCgroupGetsNoGrant(t *testing.T) {
	n := newNode(t)
	p := n.pod("p", guaranteed, 2000)
	n.Node.Root.(fstest.MapFS)[fmt.Sprintf("proc/%d/cgroup", p.Latest("a").PID)].Data = []byte("0::/kubepods.slice/kubepods-podp.slice/all")
	n.startAgent()
	if view := n.Grants.View(); view.Grants() || layoutCondition(view).Reason != grants.ReasonUnknownLayout {
		t.Errorf("it has a grant: %t, and the condition is %+v", view.Grants(), layoutCondition(view))
	}
}

func TestAGrownPodKeepsItsCPUsWhenCRIOForgets(t *testing.T) {
	for name, resume := range map[string]func(*node){
		"with the agent running":       (*node).Connect,
		"with a new agent":             (*node).startAgent,
		"with a new agent, and no API": func(n *node) { n.apiDown = true; n.startAgent() },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.CRIO = true
			grown, shrunk := n.pod("grown", guaranteed, 2000), n.pod("shrunk", guaranteed, 4000)
			n.must(n.Resize(shrunk, "a", 2000))
			neighbour := n.pod("neighbour", guaranteed, 2000)
			n.must(n.Resize(grown, "a", 6000))
			n.settle()
			before := map[*nodetest.Pod]cpuset.Set{}
			for _, p := range []*nodetest.Pod{grown, shrunk, neighbour} {
				before[p] = n.CPUs(p, "a")
			}
			n.Kernel.OnWrite(func(_ string, effective func(string) cpuset.Set) {
				for p, cpus := range before {
					if now := effective(n.LeafDir(p, p.Latest("a").ID)); !now.Equal(cpus) {
						t.Errorf("%s moved from CPUs %s to %s", p.Name, cpus, now)
					}
				}
			})
			n.RestartRuntime()
			resume(n)
			n.settle()
			for p, cpus := range before {
				if got := n.Grants.ViewOf(p.UID).Pods[0].Containers[0].Grant.CPUs; !got.Equal(cpus) || cpus.Len() != p.Latest("a").Resources.WholeCPUs() {
					t.Errorf("%s ran on CPUs %s and is granted %s", p.Name, cpus, got)
				}
			}
		})
	}
}

func TestSystemdIsNotAskedAboutCRIOsSandboxFolder(t *testing.T) {
	n := newNode(t)
	n.CRIO, n.units = true, n.Systemd
	n.startAgent()
	p := n.pod("p", guaranteed, 2000)
	n.settle()
	n.expect(p, "", "4-15")
	if calls := n.Systemd.NotUnits.Load(); calls != 0 || n.Writer.SystemdError() != nil {
		t.Errorf("%d calls, and the error %v", calls, n.Writer.SystemdError())
	}
}

func TestSharedContainersLeaveAStaticKubeletsPool(t *testing.T) {
	onEachRuntime(t, "after a hand-over", func(t *testing.T, n *node) {
		n.setRules(func(r *grants.Rules) { r.KubeletPinsCPUs = true })
		n.KubeletsCPUs = list("2-3")
		db := n.pod("db", guaranteed, 2000)
		n.KubeletsCPUs = list("4-15")
		web, small := n.pod("web", workload.Burstable, 500), n.pod("small", guaranteed, 500)
		n.settle()
		n.KubeletsCPUs, n.EarlierPlugin.CPUs, n.rules.KubeletPinsCPUs = cpuset.Set{}, list("8-9"), false
		n.startAgent()
		theirs := n.pod("theirs", workload.Burstable, 500)
		n.expect(db, "a", "2-3")
		n.Remove(db)
		n.startAgent()
		n.expect(web, "a", "2-15")
		n.expect(small, "a", "2-15")
		n.expect(theirs, "a", "8-9")
		if n.Updates != 2 {
			t.Errorf("the runtime got %d updates, want one for each", n.Updates)
		}
	})
}
