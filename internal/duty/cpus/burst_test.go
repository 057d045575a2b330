package cpus

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest/nritest"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/workload"
)

// burst is a node whose pods start at once, under NRI's stock time limit. Only waiting takes time, so a slow host changes nothing.
type burst struct {
	*node
	// turn is held during a hook, since NRI sends one at a time.
	turn chan struct{}
	// pokes are the kubelet's own calls to systemd.
	pokes sync.WaitGroup

	processes sync.Mutex
	// running holds the grant of each scope that has a process, or nothing for a shared one.
	running map[string]cpuset.Set
	granted cpuset.Set
	shared  bool
}

func TestBurstOfPinnedPodsBesideASlowSystemd(t *testing.T) {
	for name, latency := range map[string]time.Duration{
		"it keeps up with a hook": 5 * time.Millisecond,
		"it falls behind":         100 * time.Millisecond,
		"it outlasts a hook":      api.DefaultPluginRequestTimeout + time.Second,
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { runBurst(t, latency) }) })
	}
}

func runBurst(t *testing.T, latency time.Duration) {
	b, hurry := newBurst(t, latency)
	var pods, agent sync.WaitGroup
	during, over := context.WithCancel(t.Context())
	agent.Go(func() { // its own passes, as after each change to a pod or a cpuset
		for notify.Sleep(during, 50*time.Millisecond) {
			pass, cancel := context.WithTimeout(t.Context(), time.Second)
			_ = b.Enforce(pass) // the last one below must succeed
			cancel()
		}
	})
	for i := range 50 {
		pods.Go(func() { b.run(fmt.Sprint("pinned", i), guaranteed, 2000) })
		if i%5 == 0 {
			pods.Go(func() { b.run(fmt.Sprint("burstable", i), workload.Burstable, 100) })
			pods.Go(func() { b.run(fmt.Sprint("shared", i), guaranteed, 500) })
		}
	}
	pods.Wait()
	over()
	hurry()
	agent.Wait()
	b.pokes.Wait()
	for range 2 {
		b.must(b.Enforce(t.Context()))
	}
	b.checkSettled()
}

// newBurst starts a few shared pods, and then makes systemd take latency for each call, one after another, until hurry.
func newBurst(t *testing.T, latency time.Duration) (b *burst, hurry func()) {
	b = &burst{turn: make(chan struct{}, 1), running: map[string]cpuset.Set{}, node: newNode(t, func(r *grants.Rules) {
		r.Machine = numatest.Spec{Sockets: 2, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 32, Threads: 2, Adjacent: true}.Machine()
		r.Possible = r.Machine.Online
	})}
	b.Kernel.OnWrite(b.check)
	b.Writer = cgroup.NewWriter(b.tree, b.Systemd)
	for i := range 3 {
		b.run(fmt.Sprint("burstableold", i), workload.Burstable, 100)
		b.run(fmt.Sprint("sharedold", i), guaranteed, 500)
	}
	b.pokes.Wait()
	b.must(b.Enforce(t.Context()))

	slow, hurry := context.WithCancel(t.Context())
	turn := make(chan struct{}, 1)
	b.Systemd.Delay.Set(func(string) {
		turn <- struct{}{}
		select {
		case <-time.After(latency):
		case <-slow.Done():
		}
		<-turn
	})
	return b, hurry
}

// run does for a pod what the kubelet and the runtime do.
func (b *burst) run(name string, qos workload.QoS, milli uint64) {
	ctx, slice := b.t.Context(), b.tree.PodDir(workload.Pod{UID: name, QoS: qos})
	pod := nritest.Pod(name, strings.TrimPrefix(slice, b.Kernel.Mount))
	c := nritest.Container(pod, "a", milli)
	pause, scope := filepath.Join(slice, "cri-containerd-"+pod.GetId()+".scope"), filepath.Join(slice, "cri-containerd-"+c.GetId()+".scope")
	sandbox, _ := workload.SandboxFromNRI(pod)

	b.Kernel.Mkdir(slice)
	b.Kernel.Mkdir(pause)
	b.hook(func(ctx context.Context) { b.SandboxStarted(ctx, sandbox) })
	b.begin(pause, cpuset.Set{})
	// The kubelet sets the weight of the classes at each new pod.
	b.pokes.Go(func() { _ = b.Systemd.Set(ctx, "kubepods-burstable.slice") })
	var created nri.Adjustment
	var err error
	b.hook(func(ctx context.Context) {
		created, err = b.Create(ctx, sandbox, workload.FromNRI(c, workload.Created), nil)
	})
	grant := created.CPUs
	if pinned := qos == guaranteed && milli == 2000; err != nil || pinned != (grant.Len() == 2) {
		b.t.Errorf("%s is granted %q: %v", name, grant, err)
		return
	}
	b.Kernel.Mkdir(scope)
	if !grant.IsEmpty() {
		c.Linux.Resources.Cpu.Cpus = grant.String()
		b.Kernel.Set(scope, grant)
	}
	b.hook(func(ctx context.Context) { b.Applied(ctx, sandbox, workload.FromNRI(c, workload.Running)) })
	b.begin(scope, grant)
}

// hook gives a call the half of the limit that the plugin does, and requires that it ends within the whole.
func (b *burst) hook(call func(context.Context)) {
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	ctx, cancel := context.WithTimeout(b.t.Context(), api.DefaultPluginRequestTimeout/2)
	defer cancel()
	began := time.Now()
	if call(ctx); time.Since(began) >= api.DefaultPluginRequestTimeout {
		b.t.Errorf("a hook took %s", time.Since(began))
	}
}

// begin gives a scope its first process.
func (b *burst) begin(scope string, grant cpuset.Set) {
	b.processes.Lock()
	if b.granted.Overlaps(grant) {
		b.t.Errorf("CPUs %s are granted twice", grant)
	}
	b.running[scope], b.granted = grant, b.granted.Union(grant)
	b.processes.Unlock()
	b.Kernel.Inspect(func(effective func(string) cpuset.Set) { b.check(b.tree.Root(), effective) })
}

// check requires of every process at or below dir that it has its grant, or no CPU of any grant.
func (b *burst) check(dir string, effective func(string) cpuset.Set) {
	b.processes.Lock()
	defer b.processes.Unlock()
	for scope, grant := range b.running {
		if b.shared || !strings.HasPrefix(scope, dir) {
			continue
		}
		if cpus := effective(scope); !grant.IsEmpty() && !cpus.Equal(grant) || grant.IsEmpty() && cpus.Overlaps(b.granted) {
			b.shared = true
			b.t.Errorf("at %s: %s, with the grant %q, runs on %s while %s are granted", filepath.Base(dir), filepath.Base(scope), grant, cpus, b.granted)
		}
	}
}

// checkSettled requires that systemd agrees with each slice, and that Burstable pods inherit again.
func (b *burst) checkSettled() {
	pool := b.Grants.View().Pool
	if b.granted.Len() != 100 || pool.Len() != 26 {
		b.t.Errorf("%s are granted, and the pool is %s", b.granted, pool)
	}
	for scope, grant := range b.running {
		slice := filepath.Dir(scope)
		if got := b.Kernel.Effective(scope); grant.IsEmpty() && !got.Equal(pool) {
			b.t.Errorf("%s runs on %s, not the pool %s", filepath.Base(scope), got, pool)
		}
		if filepath.Dir(slice) != b.tree.Root() {
			if own := b.Kernel.CPUs(slice); !own.IsEmpty() && !own.Equal(b.rules.Possible) {
				b.t.Errorf("%s keeps the set %s", filepath.Base(slice), own)
			}
			slice = filepath.Dir(slice)
		}
		if got, want := b.Systemd.AllowedCPUs(filepath.Base(slice)), b.Kernel.Effective(slice); !got.Equal(want) {
			b.t.Errorf("systemd has %s for %s, which runs on %s", got, filepath.Base(slice), want)
		}
	}
}
