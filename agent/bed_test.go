package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/report"
)

const (
	fileHeader = "apiVersion: stowage.dev/v1alpha1\nkind: StowageConfiguration\nstatusStartJitter: 0s\n"
	strictFile = fileHeader + "cpuManagerPolicy: static\ncpuManagerPolicyOptions: {strict-cpu-reservation: true}\n"
	reserving  = strictFile + "reservedSystemCPUs: 0-1\n"
)

// bed is a fake node of 8 CPUs, with the options of an agent for it.
type bed struct {
	*nodetest.Server
	t    *testing.T
	opts Options
}

func newBed(t *testing.T) *bed {
	s := nodetest.Serve(t, numatest.Spec{Sockets: 1, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 4, Threads: 2, Adjacent: true}.Machine())
	runDir := filepath.Dir(s.NRISocket) // short enough for the agent's own sockets
	return &bed{Server: s, t: t, opts: Options{
		root: s.Root, cgroups: s.Kernel, units: s.Systemd, NodeName: nodetest.NodeName, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		ConfigFile: filepath.Join(t.TempDir(), "config.yaml"), Kubeconfig: s.Kubeconfig,
		RuntimeSocket: s.RuntimeSocket, NRISocket: s.NRISocket, RunDir: runDir, StateDir: t.TempDir(),
	}}
}

func (b *bed) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bed) write(name, text string) {
	b.t.Helper()
	b.must(os.MkdirAll(filepath.Dir(name), 0o700))
	b.must(os.WriteFile(name, []byte(text), 0o600))
}

func (b *bed) label(key, value string) {
	b.EditNode(func(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, key, value) })
}

func (b *bed) allocatable(cpus string) {
	b.EditNode(func(node *corev1.Node) {
		node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
	})
}

func (b *bed) kubepods() string { return filepath.Join(b.Kernel.Mount, "kubepods.slice") }

func (b *bed) fence() string { return b.Kernel.CPUs(b.kubepods()).String() }

// setFence is another writer's.
func (b *bed) setFence(cpus string) { b.Kernel.Set(b.kubepods(), cpuset.MustParse(cpus)) }

// eventually waits until check returns nil.
func (b *bed) eventually(check func() error) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatal(err)
		}
	}
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// running is a whole agent.
type running struct {
	*bed
	agent *agent
	stop  func()
}

// launch returns at once. The agent's error arrives when it ends.
func (b *bed) launch(config string) (*running, <-chan error) {
	b.write(b.opts.ConfigFile, config)
	ctx, cancel := context.WithCancel(b.t.Context())
	made, ended, over := make(chan *agent, 1), make(chan error, 1), make(chan struct{})
	go func(opts Options) {
		defer close(over)
		defer close(made)
		ended <- withAgent(ctx, opts, func(a *agent, ctx context.Context) error { made <- a; return a.run(ctx) })
	}(b.opts)
	r := &running{bed: b, agent: <-made, stop: func() { cancel(); <-over }}
	b.t.Cleanup(r.stop)
	return r, ended
}

// mustStart returns once the agent has its duties.
func (b *bed) mustStart(config string) *running {
	b.t.Helper()
	r, ended := b.launch(config)
	b.eventually(func() error {
		if len(ended) > 0 {
			b.t.Fatal(<-ended)
		}
		return unless(len(r.agent.duties.Duties()) > 1, "the agent has not started")
	})
	return r
}

// await returns the status once the agent has acted on the file, with that reason and that fence.
func (r *running) await(reason, fence string) (status report.Status) {
	r.t.Helper()
	r.eventually(func() error {
		text, err := os.ReadFile(r.opts.ConfigFile)
		status = r.agent.report()
		return cmp.Or(err, unless(status.ConfigDigest == fmt.Sprintf("%x", sha256.Sum256(text)) && status.Reason == reason && r.fence() == fence,
			"want %s with fence %q; got %s (%s) with %q", reason, fence, status.Reason, status.Message, r.fence()))
	})
	return status
}

// unstarted returns an agent that has read config and runs nothing.
func (b *bed) unstarted(config string) *agent {
	b.write(b.opts.ConfigFile, config)
	a, err := newAgent(b.t.Context(), b.opts)
	b.must(err)
	b.t.Cleanup(func() { b.must(a.close()) })
	b.must(a.settings.Start())
	return a
}
