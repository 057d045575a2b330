package limits

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

// node is a grant manager, an API server, a runtime, systemd and a folder of cgroup files around a real Keeper.
type node struct {
	*Keeper
	t        testing.TB
	tree     *cgroup.Tree
	rules    grants.Rules
	settings Settings
	all      []*fakePod
	byUID    map[string]*fakePod
	offline  bool

	notices       []Notice
	told          []string
	updates       []*runtimeapi.LinuxContainerResources
	gets, patches int
	patchErr      error
	// dropsGeneration is for an API server before 1.34.
	dropsGeneration bool
}

// fakePod has one container, c.
type fakePod struct {
	grants.Pod
	c *grants.Container
	// cached is what the agent has seen. newer, if set, is what the API server has.
	cached, newer *corev1.Pod
	dir, leaf     cgroup.Group
}

func newNode(t testing.TB) *node {
	n := &node{
		t: t, byUID: map[string]*fakePod{}, rules: grants.Rules{Mode: config.Enforce},
		settings: Settings{Check: true, Repair: RepairAll, Reclaim: true, Margin: 16 << 20},
	}
	n.mount("cgroup.controllers", "kubepods.slice")
	return n
}

// mount gives the node new cgroups, made of these folders.
func (n *node) mount(dirs ...string) {
	mount := n.t.TempDir()
	for _, dir := range dirs {
		n.must(os.MkdirAll(filepath.Join(mount, dir), 0o700))
	}
	var err error
	n.tree, err = cgroup.FindTree(mount, "")
	n.must(err)
	n.restart()
}

func (n *node) restart() {
	writer := cgroup.NewWriter(n.tree, units{nodetest.NewSystemd(nil), n})
	n.Keeper = NewKeeper(Parts{
		Grants: n, Cache: fakeCache{n}, API: n, Runtime: n,
		Cgroups:  func() (*cgroup.Writer, error) { return writer, nil },
		Settings: func() Settings { return n.settings },
		Notify:   func(notice Notice) { n.notices = append(n.notices, notice) },
	})
}

func (n *node) must(err error) {
	if err != nil {
		n.t.Helper()
		n.t.Fatal(err)
	}
}

type files map[cgroup.File]string

func (n *node) put(dir cgroup.Group, content files) {
	n.must(os.MkdirAll(dir.Dir, 0o700))
	for name, text := range content {
		n.must(os.WriteFile(filepath.Join(dir.Dir, string(name)), []byte(text+"\n"), 0o600))
	}
}

func (n *node) expect(dir cgroup.Group, want files) {
	n.t.Helper()
	for name, text := range want {
		if have, err := dir.Read(name); have != text {
			n.t.Errorf("%s of %s is %q, want %q: %v", name, filepath.Base(dir.Dir), have, text, err)
		}
	}
}

// use sets a cgroup's memory, in MiB.
func (n *node) use(dir cgroup.Group, anonymous, cache int) {
	n.put(dir, files{"memory.current": mib(anonymous + cache), "memory.stat": "anon " + mib(anonymous) + "\ninactive_file " + mib(cache)})
}

func mib(n int) string { return fmt.Sprint(n << 20) }

func resources(milliCPU int64, memoryMiB int) corev1.ResourceRequirements {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memoryMiB)<<20, resource.BinarySI),
	}
	return corev1.ResourceRequirements{Requests: list, Limits: list}
}

// run starts a Guaranteed pod, which is granted cpus unless that is empty.
func (n *node) run(milliCPU int64, memoryMiB int, cpus string) *fakePod {
	uid := fmt.Sprint("uid-", len(n.all))
	p := &fakePod{Pod: grants.Pod{
		Pod:        workload.Pod{UID: uid, Namespace: "default", Name: uid, QoS: workload.Guaranteed},
		Containers: []grants.Container{{Container: workload.Container{ID: "id-" + uid, Name: "c", State: workload.Running}}},
	}}
	p.c, p.dir = &p.Containers[0], n.tree.Group(n.tree.PodDir(p.Pod.Pod))
	p.leaf = n.tree.Group(p.dir.Dir + "/cri-containerd-" + p.c.ID + ".scope")
	p.cached = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Namespace: "default", Name: uid},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	n.all, n.byUID[uid] = append(n.all, p), p
	n.use(p.dir, 1, 0)
	n.use(p.leaf, 1, 0)
	n.put(p.leaf, files{"cpuset.cpus.effective": "8-15", "cgroup.events": "populated 1\nfrozen 0"})
	p.ask(milliCPU, memoryMiB)
	n.apply(p, cpus)
	return p
}

func (p *fakePod) edit(change func(*corev1.Pod)) {
	p.cached = p.cached.DeepCopy()
	change(p.cached)
}

// ask starts a resize, which the kubelet accepts.
func (p *fakePod) ask(milliCPU int64, memoryMiB int) {
	p.edit(func(spec *corev1.Pod) {
		spec.Generation++
		spec.Status.ObservedGeneration = spec.Generation
		spec.Spec.Containers[0].Resources = resources(milliCPU, memoryMiB)
		spec.Status.Conditions = append(spec.Status.Conditions, corev1.PodCondition{Type: corev1.PodResizeInProgress})
	})
}

// apply does what the kubelet, the runtime and the grant manager do to finish a resize.
func (n *node) apply(p *fakePod, cpus string) {
	want := p.cached.Spec.Containers[0].Resources
	s := sizesOf(want.Requests, want.Limits)
	b, shares := cgroup.BandwidthOf(s.cpuLimit, 0), cgroup.SharesOf(s.cpuRequest)
	p.c.Grant.CPUs = cpuset.MustParse(cpus)
	p.c.Resources = p.c.Resources.Merge(workload.Resources{Shares: shares, Quota: b.Quota, Period: b.Period, MemoryLimit: s.memoryLimit, CPUs: p.c.Grant.CPUs})
	for dir, weight := range map[cgroup.Group]uint64{p.dir: cgroup.LinearWeight(shares), p.leaf: cgroup.CurvedWeight(shares)} {
		n.put(dir, files{cgroup.CPUMax: b.Rounded().String(), cgroup.CPUWeight: fmt.Sprint(weight), cgroup.MemoryMax: fmt.Sprint(s.memoryLimit)})
	}
	if cpus != "" {
		n.put(p.leaf, files{cgroup.CPUs: cpus, "cpuset.cpus.effective": cpus})
	}
	p.edit(func(spec *corev1.Pod) {
		spec.Status.Resources = &want
		spec.Status.Conditions = slices.DeleteFunc(spec.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizeInProgress })
	})
}

// period runs one whole pass, and then the passes that it asks for. It needs a synctest bubble.
func (n *node) period() {
	n.t.Helper()
	for i := range 10 {
		again, err := n.Pass(n.t.Context(), i == 0)
		if n.must(err); !again {
			return
		}
		time.Sleep(time.Second)
	}
}

func (n *node) count(kind Kind) (count int) {
	for _, notice := range n.notices {
		if notice.Kind == kind {
			count++
		}
	}
	return count
}

// expectCondition takes "Status Reason generation", or "" for none.
func (n *node) expectCondition(p *fakePod, want string) {
	n.t.Helper()
	have := ""
	if c := conditionOf(p.cached, ConditionType); c != nil {
		have = fmt.Sprint(c.Status, " ", c.Reason, " ", c.ObservedGeneration)
	}
	if have != want {
		n.t.Errorf("the condition is %q, want %q", have, want)
	}
}

func (n *node) View() grants.View {
	view := grants.View{Rules: n.rules, Listed: true, Pool: cpuset.Range(8, 15)}
	if n.rules.WindDown {
		view.KeptPool = view.Pool
	}
	for _, p := range n.all {
		pod := p.Pod
		pod.Containers = slices.Clone(pod.Containers)
		view.Pods = append(view.Pods, pod)
	}
	return view
}

func (n *node) ViewOf(uid string) grants.View {
	view := n.View()
	view.Pods = slices.DeleteFunc(view.Pods, func(p grants.Pod) bool { return p.UID != uid })
	return view
}

type fakeCache struct{ *node }

func (c fakeCache) Get(uid string) *corev1.Pod { return c.byUID[uid].cached }
func (c fakeCache) Live() bool                 { return !c.offline }

func (n *node) GetPod(_ context.Context, _, name string) (*corev1.Pod, error) {
	n.gets++
	if p := n.byUID[name]; p.newer != nil {
		return p.newer, nil
	}
	return n.byUID[name].cached, nil
}

func (n *node) PatchPodStatus(_ context.Context, _, name string, patch []byte) error {
	if n.patches++; n.patchErr != nil {
		return n.patchErr
	}
	p := n.byUID[name]
	before, err := json.Marshal(p.cached)
	n.must(err)
	after, err := strategicpatch.StrategicMergePatch(before, patch, corev1.Pod{})
	n.must(err)
	p.cached = new(corev1.Pod)
	err = json.Unmarshal(after, p.cached)
	if c := conditionOf(p.cached, ConditionType); c != nil && n.dropsGeneration {
		c.ObservedGeneration = 0
	}
	return err
}

func (n *node) UpdateResources(_ context.Context, id string, change *runtimeapi.LinuxContainerResources) error {
	n.updates = append(n.updates, change)
	p := n.byUID[strings.TrimPrefix(id, "id-")]
	p.c.Resources = p.c.Resources.Merge(workload.Resources{Quota: change.GetCpuQuota(), MemoryLimit: change.GetMemoryLimitInBytes()})
	n.put(p.leaf, files{cgroup.CPUMax: fmt.Sprint(p.c.Resources.Quota, " 100000"), cgroup.MemoryMax: fmt.Sprint(p.c.Resources.MemoryLimit)})
	return nil
}

// units notes what systemd is told.
type units struct {
	*nodetest.Systemd
	n *node
}

func (u units) Set(_ context.Context, unit string, properties ...systemd.Property) error {
	for _, p := range properties {
		u.n.told = append(u.n.told, fmt.Sprint(filepath.Ext(unit), " ", p.Name, "=", p.Variant().Value()))
	}
	return nil
}
