// Package agent runs Stowage on a node.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/handover"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/podaccess"
)

// The defaults of Options.
const (
	DefaultListen        = ":9847"
	DefaultRuntimeSocket = "/run/containerd/containerd.sock"
	DefaultNRISocket     = "/var/run/nri/nri.sock"
	DefaultRunDir        = "/run/stowage"
	DefaultStateDir      = "/var/lib/stowage"
)

// Options say where the agent finds things. All that it does is set by the configuration file.
type Options struct {
	// ConfigFile is required. ConfigDir holds optional drop-ins.
	ConfigFile, ConfigDir string
	// NodeName is required.
	NodeName string
	// Kubeconfig is empty in a pod.
	Kubeconfig string
	// Listen is the address of /healthz, /readyz and /metrics.
	Listen                   string
	RuntimeSocket, NRISocket string
	// RunDir and StateDir must have the same paths on the host. Only StateDir outlives a reboot.
	RunDir, StateDir string
	// InstallPullGate installs the pull gate on the host and points the kubelet at it.
	InstallPullGate bool
	// AutoInstallPullGate does so only while the configuration asks for something that takes the gate.
	AutoInstallPullGate bool
	// Placeholder says that a placeholder pod runs on this node, in the agent's namespace. The start-up taint waits for it.
	Placeholder bool
	// AllocatablePolicy says that the chart's admission policy of that name is installed, which keeps the placeholder from costing a pod its place.
	AllocatablePolicy bool
	// Profiling serves /debug/pprof/ on the root-only socket in RunDir, never at Listen.
	Profiling bool
	// OnHandover, unless nil, is called with true when Run goes on after its context for a successor's sake, and then with false.
	OnHandover func(waiting bool)
	// Version is reported in status and metrics.
	Version string
	// Logger defaults to slog.Default.
	Logger *slog.Logger

	// root holds sys and proc.
	root string
	// cgroups and units are nil for the kernel's files and the system bus.
	cgroups cgroup.Files
	units   cgroup.Units
	// pod is the agent's own, if it runs in one.
	pod types.NamespacedName
	// releasing is true in Release.
	releasing bool
}

func (o Options) withDefaults() Options {
	o.Listen = cmp.Or(o.Listen, DefaultListen)
	o.RuntimeSocket = cmp.Or(o.RuntimeSocket, DefaultRuntimeSocket)
	o.NRISocket = cmp.Or(o.NRISocket, DefaultNRISocket)
	o.RunDir = cmp.Or(o.RunDir, DefaultRunDir)
	o.StateDir = cmp.Or(o.StateDir, DefaultStateDir)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.root = cmp.Or(o.root, "/")
	o.pod = cmp.Or(o.pod, types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")})
	return o
}

// apiWait is how long a starting agent waits for its Node and pods before it goes on without them.
const apiWait = 10 * time.Second

// Run serves the node until ctx ends, and then returns nil. It leaves every cgroup and grant as it is,
// so that the next agent can take over, and makes StowageReady unknown. In a pod that a DaemonSet
// replaces, it first goes on until that agent is ready. It fails only at start.
func Run(ctx context.Context, opts Options) (err error) {
	opts = opts.withDefaults()
	if opts.NodeName == "" {
		_, invalid := config.Load(opts.ConfigFile, opts.ConfigDir)
		return errors.Join(invalid, errors.New("the node's name is unknown; set NODE_NAME or --node-name"))
	}
	for _, dir := range []string{opts.RunDir, opts.StateDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("make the agent's folder, which needs root: %w", err)
		}
	}
	return withAgent(ctx, opts, (*agent).run)
}

// withAgent returns when work has, and all that it started has stopped.
func withAgent(ctx context.Context, opts Options, work func(*agent, context.Context) error) (err error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	a, err := newAgent(life, opts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		a.running.Wait()
		err = errors.Join(err, a.close())
	}()
	return work(a, ctx)
}

func (a *agent) run(ctx context.Context) (err error) {
	// The duties outlast ctx for a handover. The port does not, so that it never answers the successor's probes.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	started := context.AfterFunc(ctx, stop)
	watchAPI := sync.OnceFunc(func() { a.watchAPI(serving) })
	finishBridge := func() {}
	warmUp := sync.OnceFunc(func() { watchAPI(); a.settings.Prepare() })
	a.lock, err = lockHost(ctx, a.opts.RunDir, func() bool {
		if warmUp(); a.nriStall() != nil { // the other agent has hooks, and this one would get none
			return false
		}
		finishBridge = handover.Successor{NRISocket: a.opts.NRISocket, RunDir: a.opts.RunDir, Root: a.root, Stall: a.nriStall, Log: a.log}.Bridge(ctx)
		return true
	}, a.log)
	if a.running.Go(finishBridge); a.lock == nil {
		return err
	}
	if err := signLock(a.lock, a.opts.identity()); err != nil {
		a.log.Warn("`stowage release` will not reach this agent", "err", err)
	}
	a.log.Info("Starting", "version", a.opts.Version, "node", a.opts.NodeName)
	if err := a.serveProbes(ctx); err != nil {
		return err
	}
	watchAPI()
	if err := a.settings.Start(); err != nil {
		status.PublishRefusal(ctx, a.node, a.pods, a.duties.Summary(), a.log)
		return err
	}
	if err := a.startDuties(serving); err != nil {
		return err
	}
	a.running.Go(func() { a.revokeAllPods(ctx) })
	started()
	<-ctx.Done()
	succeeded := a.awaitSuccessor(serving)
	a.log.Info("Stopping", "successor", succeeded)
	stop()
	if a.running.Wait(); !succeeded {
		a.status.PublishStop(ctx)
	}
	return nil
}

func (a *agent) awaitSuccessor(ctx context.Context) bool {
	pod := a.pods.Named(a.opts.pod)
	if pod == nil || pod.DeletionTimestamp == nil || a.settings.Get().Releases() {
		return false
	}
	if tell := a.opts.OnHandover; tell != nil {
		tell(true)
		defer tell(false)
	}
	self := handover.Predecessor{Pod: pod, RunDir: a.opts.RunDir, Node: a.node.Get, Pods: a.pods.List, PatchStatus: a.api.PatchPodStatus}
	self.Evict = func(ctx context.Context, pod *corev1.Pod) error {
		a.status.PublishStop(ctx) // since it cannot afterwards, if no successor comes
		return a.api.EvictAtOnce(ctx, pod)
	}
	if rules := a.grants.ViewOf("").Rules; rules.Mode == config.Enforce {
		self.Grants = guard.GrantsOf(rules.Policy)
	}
	err := self.Await(ctx)
	if err != nil {
		a.log.Info("No agent is ready to take over", "cause", err)
	}
	return err == nil
}

// watchAPI returns when the mode label and the pods' roles have had a chance to arrive.
func (a *agent) watchAPI(ctx context.Context) {
	a.running.Go(func() { a.duties.Supervise(ctx, "node", duty.Endless(a.node.Run)) })
	a.running.Go(func() { a.pods.Run(ctx) })
	brief, cancel := context.WithTimeout(ctx, apiWait)
	defer cancel()
	for {
		if _, seen := a.node.Get(); seen && a.pods.Synced() {
			return
		}
		if !notify.Sleep(brief, 20*time.Millisecond) {
			a.log.Warn("The API server has not answered; going on with what the node knows")
			return
		}
	}
}

// revokeAllPods is no duty: the node is served as well without it.
func (a *agent) revokeAllPods(ctx context.Context) {
	err := duty.Together(ctx, duty.Endless(func(ctx context.Context) { podaccess.Revoke(ctx, a.api, a.opts.pod, a.node.Get, a.log) }))
	if err != nil && ctx.Err() == nil {
		a.log.Error("This agent cannot revoke the right to read every pod", "err", err)
	}
}
