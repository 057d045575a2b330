package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"stowage.dev/stowage/cri"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/duty/cpus"
	"stowage.dev/stowage/internal/duty/status"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/settings"
)

// agent holds what the duties share.
type agent struct {
	opts Options
	log  *slog.Logger
	// root holds the host's sys and proc.
	root    fs.FS
	metrics *prometheus.Registry
	running sync.WaitGroup
	// lock is the host's, once run has it.
	lock *os.File

	// api reads only this node's pods.
	api     *kube.Client
	node    *kube.NodeWatcher
	pods    *kube.PodCache
	events  *kube.EventRecorder
	runtime *cri.Client
	gate    *gateapi.Client
	systemd *systemd.Client

	settings *settings.Store
	// grants follows every container on the node, whichever duties are on.
	grants *grants.Manager
	duties *duty.Supervisor
	// status and release are nil until startDuties.
	status  *status.Duty
	release *releaseTracker
}

func newAgent(ctx context.Context, opts Options) (_ *agent, err error) {
	if opts.RuntimeSocket == DefaultRuntimeSocket {
		opts.RuntimeSocket = kubelet.ReachRuntime(opts.root)
	}
	a := &agent{opts: opts, log: opts.Logger, root: os.DirFS(opts.root), metrics: prometheus.NewRegistry(), systemd: systemd.NewClient()}
	if a.api, err = apiClient(opts); err != nil {
		return nil, err
	}
	if a.runtime, err = cri.Dial(opts.RuntimeSocket); err != nil {
		return nil, err
	}
	if a.gate, err = gateapi.NewClient(filepath.Join(opts.RunDir, filepath.Base(gateapi.DefaultSocket))); err != nil {
		return nil, errors.Join(err, a.runtime.Close())
	}
	a.node = kube.NewNodeWatcher(a.api.Nodes(), opts.NodeName)
	a.pods = kube.NewPodCache(a.api.Pods(""), opts.NodeName)
	a.events = kube.NewEventRecorder(ctx, a.api, opts.NodeName)
	a.settings = settings.NewStore(settings.Deps{
		ConfigFile: opts.ConfigFile, ConfigDir: opts.ConfigDir, StateDir: opts.StateDir,
		Root: a.root, Node: a.node, Order: a.releaseOrder, Metrics: a.metrics, Log: a.log,
	})
	a.grants = grants.New(a.pods.Get, cpus.NewAnnouncer(a.pods, a.events, a.metrics, a.log).Announce, time.Now)
	a.duties = duty.NewSupervisor(a.log, a.metrics)
	a.duties.Add(a.settings)
	a.registerMetrics()
	return a, nil
}

func apiClient(opts Options) (_ *kube.Client, err error) {
	var config *rest.Config
	switch {
	case opts.NodeName == "": // a release that does without
		config = &rest.Config{Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }}
	case opts.Kubeconfig == "":
		config, err = rest.InClusterConfig()
	default:
		config, err = clientcmd.BuildConfigFromFlags("", opts.Kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("find the API server; run in a pod or give --kubeconfig: %w", err)
	}
	config.UserAgent = "stowage/" + opts.Version
	config.QPS, config.Burst = 20, 40
	api, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	return api.ForNode(opts.NodeName), nil
}

// registerMetrics adds those that belong to no one duty.
func (a *agent) registerMetrics() {
	with := promauto.With(a.metrics)
	a.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with.NewGauge(prometheus.GaugeOpts{
		Name: "stowage_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": a.opts.Version},
	}).Set(1)
	for _, mode := range []config.Mode{config.Enforce, config.Observe, config.Release} {
		with.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "stowage_mode", Help: "1 for the mode in force.", ConstLabels: prometheus.Labels{"mode": string(mode)},
		}, func() float64 {
			s := a.settings.Get()
			return duty.OneIf(s != nil && s.Mode == mode)
		})
	}
}

func (a *agent) close() error {
	err := errors.Join(a.settings.Close(), a.runtime.Close(), a.gate.Close(), a.systemd.Close())
	if a.lock != nil {
		err = errors.Join(err, a.lock.Close())
	}
	return err
}
