package cpus

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// partitioned returns a node whose agent talks to the node's own systemd. The test fails on a kernel warning.
func partitioned(t *testing.T, change ...func(*grants.Rules)) *node {
	n := newNode(t, change...)
	n.units = n.Systemd
	n.startAgent()
	t.Cleanup(func() {
		if n.Kernel.Warnings() > 0 {
			t.Errorf("the kernel has warned %d times", n.Kernel.Warnings())
		}
	})
	return n
}

func (n *node) expectHost(want string) {
	n.t.Helper()
	if got := n.Kernel.HostCPUs().String(); got != want {
		n.t.Errorf("the host runs on CPUs %s, want %s", got, want)
	}
}

func TestAPartitionFollowsItsGrant(t *testing.T) {
	for name, lowLevel := range map[string]nodetest.LowLevel{"runc": nodetest.Runc, "crun": nodetest.Crun, "an old crun": nodetest.OldCrun} {
		t.Run(name, func(t *testing.T) {
			n := partitioned(t)
			n.LowLevel = lowLevel
			p := n.pod("p", guaranteed, 2000, 500)
			n.expectHost("0-1,4-15") // with no pass but those of the hooks
			for _, step := range []struct {
				milli       int64
				grant, host string
			}{{4000, "2-5", "0-1,6-15"}, {1000, "2", "0-1,3-15"}, {500, "2-15", "0-15"}, {2000, "2-3", "0-1,4-15"}} {
				n.must(n.Resize(p, "a", step.milli))
				n.expect(p, "a", step.grant)
				n.expectHost(step.host)
			}
			n.Exit(p, "a", false)
			n.expectHost("0-15")
			n.must(n.Start(p, "a"))
			n.startAgent()
			n.expectHost("0-1,4-15")
			n.setRules(release)
			n.expectHost("0-15")
			if left, _ := os.ReadDir(n.journal); len(left) > 0 {
				t.Errorf("the journal still has %v", left)
			}
			if text, _ := n.Kernel.Read(n.tree.Root() + "/cpuset.cpus.exclusive"); text != "" {
				t.Errorf("kubepods keeps the exclusive CPUs %s", text)
			}
		})
	}
}

func TestAPartitionHoldsWithoutTheAgent(t *testing.T) {
	n := partitioned(t)
	p := n.pod("p", guaranteed, 2000, 500)
	n.settle()
	n.Hooked = false
	n.Exit(p, "b", false)
	n.must(n.Start(p, "b"))
	n.must(n.Start(p, "ephemeral"))
	n.must(n.Resize(p, "b", 700))
	n.Kernel.Set(n.tree.Root(), n.rules.Machine.Online)
	late := n.pod("late", guaranteed, 2000)
	n.Systemd.Reload()
	n.expect(p, "a", "2-3")
	n.expect(p, "b", "4-15")
	n.expect(p, "ephemeral", "4-15")
	n.expect(late, "a", "4-15")
	n.expectHost("0-1,4-15")

	n.Exit(p, "a", false)
	n.Exit(p, "b", false)
	n.RunSandbox(p)
	n.must(n.Start(p, "a"))
	n.expectHost("0-15")
}

func TestAPodWithAWideSiblingGetsNoPartition(t *testing.T) {
	n := partitioned(t)
	p := n.pod("p", guaranteed, 2000, 2000)
	n.expectHost("0-1,6-15")
	n.must(n.Resize(p, "b", 500))
	n.settle()
	n.expectHost("0-15")
	n.expect(p, "a", "2-3")
	n.expect(p, "b", "4-15")
	if why := n.Grants.ViewOf("p").Pods[0].NoPartitions; !strings.Contains(why, "restart b") {
		t.Errorf("the reason is %q", why)
	}
	n.Exit(p, "b", false)
	n.must(n.Start(p, "b"))
	n.settle()
	n.expectHost("0-1,4-15")
}

func TestAnInvalidPartitionIsRepaired(t *testing.T) {
	n := newNode(t)
	p := n.pod("p", guaranteed, 2000)
	n.Kernel.Set(n.LeafDir(p, p.ID), n.rules.Machine.Online)
	if n.Kernel.Warnings() != 1 || !n.Kernel.Partition(n.LeafDir(p, p.Latest("a").ID)).IsEmpty() {
		t.Fatal("the model let a sibling overlap a partition")
	}
	n.settle()
	n.expect(p, "a", "2-3")
	n.expect(p, "", "4-15")
	n.Remove(p)
	n.expectHost("0-15")
}

func TestAPartitionWaitsUntilSystemdHasLeftItsCPUs(t *testing.T) {
	n := partitioned(t)
	p := n.pod("p", guaranteed, 2000)
	n.settle()
	n.Systemd.Fail.Set(func() error { return errInjected })
	n.must(n.Resize(p, "a", 4000))
	n.expect(p, "a", "2-5")
	n.settle()
	n.Systemd.Reload() // which gives the pause process its old pool
	n.Systemd.Fail.Set(nil)
	n.settle()
	n.expectHost("0-1,6-15")
}

func TestPartitionsEndWithTheSettingAndOutlastAWindDown(t *testing.T) {
	n := partitioned(t, func(r *grants.Rules) { r.Partitions = false })
	p := n.pod("p", guaranteed, 2000)
	n.expectHost("0-15")
	n.setRules(func(r *grants.Rules) { r.Partitions = true })
	n.expectHost("0-1,4-15")
	n.setRules(func(r *grants.Rules) { r.Partitions = false })
	n.expectHost("0-15")
	n.setRules(func(r *grants.Rules) { r.Partitions, r.Mode, r.WindDown = true, config.Observe, true })
	n.expectHost("0-1,4-15")
	n.Remove(p)
	n.settle()
	if n.expectHost("0-15"); n.Grants.WindingDown() {
		t.Errorf("it still winds down: %v", n.left)
	}
}

func TestOnlyAnAllowedPodGetsAnIsolatedPartition(t *testing.T) {
	for _, c := range []struct {
		annotation, value string
		allowed, crio     bool
		want              string
	}{
		{workload.IsolatedCPUsAnnotation, "true", true, false, "isolated"},
		{workload.IsolatedCPUsAnnotation, "true", false, false, "root"},
		{"cpu-load-balancing.crio.io", "disable", true, false, "isolated"},
		{"cpu-load-balancing.crio.io", "disable", true, true, "member"},
	} {
		n := partitioned(t, func(r *grants.Rules) { r.AllowIsolated = c.allowed })
		n.CRIO = c.crio
		p := n.Bind("p", guaranteed, 2000).Edit(func(pod *corev1.Pod) { pod.Annotations = map[string]string{c.annotation: c.value} })
		n.RunSandbox(p)
		n.must(n.Start(p, "a"))
		if got, _ := n.Kernel.Read(n.LeafDir(p, p.Latest("a").ID) + "/cpuset.cpus.partition"); got != c.want {
			t.Errorf("%+v: the type is %q", c, got)
		}
	}
}

func TestAnOlderKernelGrantsWithoutPartitions(t *testing.T) {
	n := newNode(t)
	n.Kernel.Old = true
	n.startAgent()
	n.expect(n.pod("p", guaranteed, 2000), "a", "2-3")
	n.expectHost("0-15")
	d := &Duty{pinner: n.Pinner}
	if got := d.partitionFeature(&settings.Snapshot{Config: config.Settings{CPU: config.CPU{CPUPartitions: true}}}, report.Working("")); got.State != report.StateOff || got.Reason != "KernelTooOld" {
		t.Errorf("the feature is %+v", got)
	}
}
