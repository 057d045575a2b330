package guard

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/numa"
)

const (
	// checkPeriod is how soon the guard ends after a release. Until the kubelet has made its cgroups it looks every bootPeriod.
	checkPeriod = 2 * time.Second
	bootPeriod  = 100 * time.Millisecond
)

// Guard acts only while no agent receives hooks.
type Guard struct {
	// Root holds the host's sys.
	Root, StateDir, RunDir string

	mu sync.Mutex
	// since is when it first held a container after the agent was last seen.
	since time.Time
}

// Run serves the runtime that started it, or else the one at socket, until that ends or the agent removes its state.
func (g *Guard) Run(ctx context.Context, socket string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := os.MkdirAll(g.RunDir, 0o755); err != nil {
		return err
	}
	presence, err := host.Hold(filepath.Join(g.RunDir, Presence))
	if err != nil {
		return err
	}
	defer func() { _ = presence.Close() }()
	options := []stub.Option{stub.WithOnClose(cancel)}
	if os.Getenv(api.PluginSocketEnvVar) == "" {
		options = append(options, stub.WithPluginName(base), stub.WithPluginIdx(index), stub.WithSocketPath(socket))
	}
	plugin, err := stub.New(g, options...)
	if err == nil {
		err = plugin.Start(ctx)
	}
	if err != nil {
		return fmt.Errorf("register with NRI: %w", err)
	}
	defer plugin.Stop()
	g.keepFence(ctx)
	return nil
}

// keepFence sets the fence before the first sandbox, and again whenever a starting kubelet resets it.
func (g *Guard) keepFence(ctx context.Context) {
	for period := time.Duration(0); notify.Sleep(ctx, period); {
		state, ok := load(filepath.Join(g.StateDir, StateFile))
		if !ok {
			return
		}
		period = bootPeriod
		if tree, err := cgroup.FindTree(filepath.Join(g.Root, host.Cgroups), state.CgroupRoot); err == nil {
			g.stand()
			brief, cancel := context.WithTimeout(ctx, checkPeriod)
			if tree.Watch(brief, func() { g.stand() }) == nil {
				period = 0
			}
			cancel()
		}
	}
}

// stand sets the fence, and returns the state with the CPUs that a container must be given where that failed.
// It returns false, and does nothing, while the agent is there.
func (g *Guard) stand() (state State, unfenced cpuset.Set, standing bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if host.IsHeld(filepath.Join(g.RunDir, AgentPresence)) {
		g.since = time.Time{}
		return state, unfenced, false
	}
	if state, standing = load(filepath.Join(g.StateDir, StateFile)); !standing || state.Reserved.IsEmpty() {
		return state, unfenced, standing
	}
	online, _ := numa.OnlineCPUs(os.DirFS(g.Root)) // without them nothing is fenced
	if tree, err := cgroup.FindTree(filepath.Join(g.Root, host.Cgroups), state.CgroupRoot); err == nil && tree.Fence(online, state.Reserved) != nil {
		unfenced = online.Difference(state.Reserved)
	}
	return state, unfenced, true
}

// CreateContainer is NRI's hook.
func (g *Guard) CreateContainer(_ context.Context, pod *api.PodSandbox, c *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	sandbox, ok := workload.SandboxFromNRI(pod)
	state, unfenced, standing := g.stand()
	if !ok || !standing {
		return nil, nil, nil
	}
	static := pod.GetAnnotations()["kubernetes.io/config.source"] != "api"
	if !static && !slices.Contains(state.Critical, sandbox.Namespace) && state.IsDue(sandbox, workload.FromNRI(c, workload.Created)) && g.holds(state.Timeout) {
		return nil, nil, fmt.Errorf("stowage: it waits for the agent, which grants its CPUs and is not running; if none comes within %s, it starts without them", state.Timeout)
	}
	// Two plugins may not set the same field, and an agent that has just connected sets it for a pinned pod.
	if unfenced.IsEmpty() || sandbox.MayPin() || c.GetLinux().GetResources().GetCpu().GetCpus() != "" {
		return nil, nil, nil
	}
	adjustment := &api.ContainerAdjustment{}
	adjustment.SetLinuxCPUSetCPUs(unfenced.String())
	return adjustment, nil, nil
}

func (g *Guard) holds(timeout time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.since = cmp.Or(g.since, time.Now())
	return time.Since(g.since) < timeout
}
