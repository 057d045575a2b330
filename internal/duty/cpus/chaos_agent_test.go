package cpus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty/limits"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/nri"
)

var errInjected = errors.New("an injected failure")

// newAgent starts an agent that knows nothing. Like the real one, it connects to NRI after its first listing.
func (c *chaos) newAgent() {
	c.tell("a new agent")
	c.up, c.Hooked, c.stalls, c.late, c.writesLeft = true, false, false, nil, -1
	synctest.Wait() // for the last one's calls to systemd
	manager, writer, runtime := grants.New(c.cached, func(grants.Notice) {}, time.Now), cgroup.NewWriter(c.tree, c.Systemd).WithPartitions(c.journal), flakyRuntime{nodetest.CRI{Node: c.Node}, c}
	c.Pinner = &Pinner{
		Grants: manager, Writer: writer, Runtime: runtime,
		Files: NewFiles(c.dir), Root: c.Node.Root, Log: slog.New(slog.DiscardHandler), Changed: func() {},
	}
	c.keeper = limits.NewKeeper(limits.Parts{
		Grants: manager, Cache: podAPI{c}, API: podAPI{c}, Runtime: runtime, Notify: func(limits.Notice) {},
		Cgroups: func() (*cgroup.Writer, error) { return writer, nil },
		Settings: func() limits.Settings {
			return limits.Settings{Check: c.rules.Mode != config.Off, Mode: cmp.Or(c.rules.Mode, config.Enforce)}
		},
	})
	c.Plugin = nri.Chain{c.keeper, c.Pinner}
	c.must(c.SetRules(c.rules))
	c.mayPass()
	c.connect()
}

// connect waits for a listing, unless the agent has one or the runtime is down.
func (c *chaos) connect() {
	if c.up && !c.Hooked && !c.runtimeAway && (c.Grants.ViewOf("").Listed || c.ListRuntime(c.t.Context()) == nil) {
		c.Connect()
	}
}

func (c *chaos) kill() { c.up, c.Hooked = false, false }

func (c *chaos) cached(uid string) *corev1.Pod {
	if c.cache != nil {
		return c.cache[uid]
	}
	return c.spec(uid)
}

// flakyRuntime fails calls, or lets pods change before their answers arrive.
type flakyRuntime struct {
	nodetest.CRI
	c *chaos
}

func delayed[T any](c *chaos, answer T, err error) (T, error) {
	if c.runtimeDown && c.oneIn(2) {
		var none T
		return none, errInjected
	}
	if c.between > 0 && c.oneIn(2) {
		c.between--
		c.operate()
	}
	return answer, err
}

func (f flakyRuntime) Sandboxes(ctx context.Context) ([]*runtimeapi.PodSandbox, error) {
	all, err := f.CRI.Sandboxes(ctx)
	return delayed(f.c, all, err)
}

func (f flakyRuntime) Containers(ctx context.Context) ([]*runtimeapi.Container, error) {
	all, err := f.CRI.Containers(ctx)
	return delayed(f.c, all, err)
}

func (f flakyRuntime) Inspect(ctx context.Context, id string) (*runtimeapi.ContainerStatusResponse, error) {
	reply, err := f.CRI.Inspect(ctx, id)
	return delayed(f.c, reply, err)
}

func (f flakyRuntime) UpdateResources(ctx context.Context, id string, change *runtimeapi.LinuxContainerResources) error {
	if !f.c.up || f.c.runtimeDown {
		return errInjected
	}
	return f.CRI.UpdateResources(ctx, id, change)
}

// podAPI is the API server, and the agent's cache of it.
type podAPI struct{ c *chaos }

func (a podAPI) Get(uid string) *corev1.Pod { return a.c.cached(uid) }

func (a podAPI) Live() bool { return a.c.cache == nil }

func (a podAPI) GetPod(_ context.Context, _, name string) (*corev1.Pod, error) {
	for _, p := range a.c.Pods {
		if p.Name == name && !p.Orphan && a.Live() {
			return p.Spec, nil
		}
	}
	return nil, errInjected
}

func (podAPI) PatchPodStatus(context.Context, string, string, []byte) error { return nil }
