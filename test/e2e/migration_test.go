package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresourcesapi "k8s.io/kubelet/pkg/apis/podresources/v1"
	podresourcesclient "k8s.io/kubernetes/pkg/kubelet/apis/podresources"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/duty/migration"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

const (
	restartWithoutCheckpoints = "systemctl stop kubelet; rm -f /var/lib/kubelet/*_manager_state; systemctl start kubelet"
	kubeletsResources         = "/var/lib/kubelet/pod-resources/kubelet.sock"
	stowagesResources         = "/run/stowage/pod-resources/kubelet.sock"
	// onlyStatic takes all else from the kubelet.
	onlyStatic = "cpuManagerPolicy: static\n"
)

// staticNode has a static kubelet with pinned memory, a pinned pod db with an init container, and a shared pod.
type staticNode struct {
	*node
	db, shared *corev1.Pod
	config     string
	keepsPIDs  func(*node)
}

func useStaticNode(n *node) *staticNode {
	n.withoutAgent()
	n.sh("cp -p %s /root/policy-none", kubeletConfig)
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -rf /var/lib/stowage/migration /etc/systemd/system/kubelet.service.d/stowage-migration.conf /var/lib/kubelet/*.before-stowage-migration; "+
			"systemctl daemon-reload; mv /root/policy-none "+kubeletConfig+"; "+restartWithoutCheckpoints)
		return errors.Join(n.Uninstall(ctx), err, n.forgetRelease())
	})
	n.must(n.WriteFile(n.ctx, "/root/static", []byte(pinned+"topologyManagerPolicy: single-numa-node\ncpuManagerReconcilePeriod: 2s\ncpuManagerPolicyOptions: {full-pcpus-only: 'true'}\n"), 0o600))
	n.sh("cat /root/static >>%s; %s", kubeletConfig, restartWithoutCheckpoints)
	s := &staticNode{node: n, db: lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "64Mi"))), shared: lab.Pod("shared", lab.Container("c", lab.Burstable("100m")))}
	s.db.Spec.InitContainers = []corev1.Container{lab.Container("init", lab.Guaranteed("2", "32Mi"), "true")}
	// The first NUMA node has no room to grow.
	filler := lab.Pod("filler", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	n.start(filler)
	n.start(s.db, s.shared)
	n.install(settings(onlyStatic))
	s.config, s.keepsPIDs = n.read(kubeletConfig), n.samePIDs(s.db, s.shared)
	return s
}

func (s *staticNode) awaitMigration(reason, through string) {
	s.t.Helper()
	s.shows(guestNode, conditionPath(report.MigrationCondition, "reason"), reason)
	s.waitReport("grants through "+through, func(r report.Status) error {
		return unless(r.CPUs.GrantsThrough == through, "they come through %q", r.CPUs.GrantsThrough)
	})
}

// unchangedBy requires that db keeps all that it has, and never shares a CPU.
func (s *staticNode) unchangedBy(change func()) {
	s.t.Helper()
	describe := func() string {
		p := s.process("db", "c")
		return fmt.Sprint(p.CPUs, p.Mems, s.read(p.Cgroup+"/cpu.max"), s.kubectl("get", guestNode, "-o", "jsonpath={.status.allocatable.cpu} {.status.allocatable.memory}"))
	}
	before, stop := describe(), s.watchOverlap(s.process("db", "c"), s.process("shared", "c"))
	change()
	newer := lab.Pod("newer", lab.Container("c", lab.BestEffort(), tellCPUsAndStay))
	if s.start(newer); s.firstCPUs(newer, "c").Overlaps(s.process("db", "c").CPUs) {
		s.t.Error("a new pod began on the grant")
	}
	s.must(errors.Join(s.Delete(s.ctx, newer), stop(), s.Refresh(s.ctx, s.db)))
	if s.keepsPIDs(s.node); describe() != before || s.db.Status.Phase != corev1.PodRunning {
		s.t.Errorf("db had %s, and is %s with %s", before, s.db.Status.Phase, describe())
	}
}

// podResources asks with the kubelet's own client, and returns the answers in an order of their own.
func (s *staticNode) podResources(guestSocket string) (lines []string) {
	socket := filepath.Join(s.t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(s.ctx, "unix", socket)
	s.must(err)
	defer listener.Close()
	go func() {
		if local, err := listener.Accept(); err == nil {
			defer local.Close()
			if remote, err := s.Dial(s.ctx, guestSocket); err == nil {
				go func() { _, _ = io.Copy(remote, local); _ = remote.Close() }()
				_, _ = io.Copy(local, remote)
			}
		}
	}()
	client, conn, err := podresourcesclient.GetV1Client(s.ctx, "unix://"+socket, time.Minute, 1<<20)
	s.must(err)
	defer conn.Close()
	add := func(name string, cpus []int64, memory []*podresourcesapi.ContainerMemory) {
		lines = append(lines, fmt.Sprint(name, slices.Sorted(slices.Values(cpus))))
		for _, block := range memory {
			lines = append(lines, fmt.Sprint(name, " ", block.GetMemoryType(), " ", block.GetSize(), " on ", block.GetTopology().GetNodes()[0].GetID()))
		}
	}
	list, err := client.List(s.ctx, &podresourcesapi.ListPodResourcesRequest{})
	s.must(err)
	one, err := client.Get(s.ctx, &podresourcesapi.GetPodResourcesRequest{PodNamespace: "default", PodName: "db"})
	s.must(err)
	for _, pod := range append(list.GetPodResources(), one.GetPodResources()) {
		for _, c := range pod.GetContainers() {
			add(pod.GetName()+"/"+c.GetName(), c.GetCpuIds(), c.GetMemory())
		}
	}
	allocatable, err := client.GetAllocatableResources(s.ctx, &podresourcesapi.AllocatableResourcesRequest{})
	s.must(err)
	add("allocatable", allocatable.GetCpuIds(), allocatable.GetMemory())
	return slices.Sorted(slices.Values(lines))
}

func (s *staticNode) thereAndBack() {
	var kubelets []string
	s.step("a trial and a dry run change nothing", func(*node) {
		kubelets = s.podResources(kubeletsResources)
		if plan := s.stowage("migrate --dry-run"); !strings.Contains(plan, "default/db/c: CPUs "+s.process("db", "c").CPUs.String()) || s.read(kubeletConfig) != s.config {
			s.t.Errorf("the dry run printed:\n%s", plan)
		}
	})
	s.unchangedBy(func() {
		s.stowage("migrate")
		s.awaitMigration("TakenOver", "NRI")
	})
	if ours := s.podResources(stowagesResources); !slices.Equal(ours, kubelets) {
		s.t.Errorf("the static kubelet answered %q, and Stowage answers %q", kubelets, ours)
	}
	s.resize(s.db, "c", "cpu", "4")
	s.settle(layout{reserved: cpuset.Range(0, 1), lax: true, exclusive: map[string]int{"db/c": 4, "filler/c": 2}})
	s.waitApplied(s.db)
	if table, err := s.usePlugin()("stowage pods"); err != nil || !slices.Contains(strings.Fields(table), s.process("db", "c").CPUs.String()) || strings.Contains(table, "shared") {
		s.t.Errorf("the plugin lists (%v):\n%s", err, table)
	}
	s.unchangedBy(func() {
		s.stowage("migrate --back")
		s.awaitMigration("NotMigrated", "kubelet")
	})
	s.requireAsFound()
}

func (s *staticNode) requireAsFound() {
	s.t.Helper()
	left := s.sh("ls -d /var/lib/stowage/migration /etc/systemd/system/kubelet.service.d/stowage* /var/lib/kubelet/*.before-* 2>/dev/null || true")
	if s.read(kubeletConfig) != s.config || left != "" {
		s.t.Errorf("%s is left, and the kubelet has %s", left, s.read(kubeletConfig))
	}
}

func TestMigrationThereAndBack(t *testing.T) {
	onlyInFull(t)
	s := useStaticNode(use(t))
	s.thereAndBack()

	for _, step := range []string{"test -e /etc/systemd/system/kubelet.service.d/stowage-migration.conf", "grep -q 'cpuManagerPolicy: .none' " + kubeletConfig, "! grep -q static /var/lib/kubelet/cpu_manager_state"} {
		s.unchangedBy(func() {
			s.must(s.WriteFile(s.ctx, "/root/killer", []byte("until "+step+"; do sleep 0.1; done; systemctl kill -s KILL stowage-gate-setup"), 0o600))
			s.sh("systemd-run --quiet --collect sh /root/killer")
			if out, err := s.Stowage(s.ctx, "migrate"); err == nil || !strings.Contains(err.Error()+out, "interrupted") {
				t.Fatalf("killed at %q, it says %s (%v)", step, out, err)
			}
			s.awaitMigration("NotMigrated", "kubelet")
		})
		s.requireAsFound()
	}

	s.unchangedBy(func() {
		s.install(settings(onlyStatic + "migration: takeOver"))
		s.awaitMigration("TakenOver", "NRI")
		s.must(s.WriteFile(s.ctx, kubeletConfig, []byte(s.config+"\n"), 0o644))
		s.sh("systemctl restart kubelet")
		s.awaitMigration("KubeletRestored", "kubelet")
	})
	s.unchangedBy(func() {
		s.stowage("migrate")
		s.awaitMigration("TakenOver", "NRI")
		_, err := s.Helm(s.ctx, "uninstall", lab.Release)
		s.must(errors.Join(err, s.WaitNoAgent(s.ctx)))
	})
	s.requireAsFound()
}

func TestMigrationOnAnOlderKubelet(t *testing.T) {
	onlyInFull(t)
	useStaticNode(usePrebuilt(t)).thereAndBack()
}

// migrationTurns has three nodes share two turns, under the chart's roles and policies.
func migrationTurns(n *node) {
	turns := map[string]migration.Turns{}
	for _, name := range []string{"first", "second", "third"} {
		credentials, err := fleet.Cluster{Lab: n.Lab}.AddNode(n.ctx, name, "v1.37.2")
		n.must(err)
		api, err := kube.New(credentials)
		n.must(err)
		node, err := api.Nodes().Get(n.ctx, name, metav1.GetOptions{})
		n.must(err)
		turns[name] = migration.NewTurns(api.Custom, lab.Namespace, func() (*corev1.Node, bool) { return node, true })
		if name == "third" {
			n.must(errors.Join(turns["first"].Begin(n.ctx, 2), turns["second"].Begin(n.ctx, 2), turns["first"].Begin(n.ctx, 2)))
			n.expectAnswer(credentials, request{http.MethodDelete, "/apis/coordination.k8s.io/v1/namespaces/stowage/leases/stowage-migration-0", "{}"}, notItsOwn)
		}
	}
	refused := func(words string) {
		if err := turns["third"].Begin(n.ctx, 2); err == nil || !strings.Contains(err.Error(), words) {
			n.t.Errorf("got %v, want %q", err, words)
		}
	}
	refused("other nodes are migrating")
	n.must(errors.Join(turns["first"].Halt(n.ctx, errors.New("it failed")), turns["first"].End(n.ctx)))
	refused("on node first it failed")
	n.kubectl("delete", "lease", "-n", lab.Namespace, "stowage-migration-halted")
	n.must(turns["third"].Begin(n.ctx, 2))
}
