package settings

import (
	"context"
	"io/fs"
	"log/slog"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// hostPeriod is how soon CPU hotplug and a new kubelet are noticed.
const hostPeriod = 2 * time.Second

// Deps is what a Store works with.
type Deps struct {
	ConfigFile, ConfigDir, StateDir string
	// Root holds the host's sys and proc.
	Root fs.FS
	Node *kube.NodeWatcher
	// Order is asked now and then, by one goroutine.
	Order   func(was Order) Order
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Store keeps the Snapshot current as the file, the machine, the kubelet and the Node change. It is a duty.Duty.
type Store struct {
	duty.Latest
	deps    Deps
	current atomic.Pointer[Snapshot]
	changes notify.Signal
	loads   *prometheus.CounterVec
	state   stateDir

	// Only Start and then Run use these.
	watch hostWatch
	// labels are the Node's as last seen, in this run or an earlier one, or nil.
	labels map[string]string
	// latest is the file as last read, or nil with its error in unreadable. good is the one in force, as its pool sees it.
	latest, good *config.File
	unreadable   error
	digest       string
	order        Order
	generation   uint64
	nodeChanged  notify.Trigger
	expected     chan chan<- uint64
}

// NewStore returns a Store that has no Snapshot until Start.
func NewStore(deps Deps) *Store {
	s := &Store{deps: deps, state: stateDir(deps.StateDir), nodeChanged: notify.NewTrigger(), expected: make(chan chan<- uint64)}
	s.watch = hostWatch{root: deps.Root, log: deps.Log}
	s.loads = duty.Counters(deps.Metrics, "stowage_config_loads_total", "Configurations read, by whether they were applied or refused.", "result", "applied", "refused")
	deps.Node.OnChange(func(*corev1.Node) { s.nodeChanged.Fire() })
	return s
}

// Name implements duty.Duty.
func (*Store) Name() string { return "configuration" }

// Report implements duty.Duty.
func (s *Store) Report(status *report.Status) {
	now := s.Get()
	status.Mode, status.NodePool, status.Machine, status.Duties = string(now.Mode), now.Config.NodePool, now.Machine, []string{}
	for _, name := range now.Config.Duties() {
		status.Duties = append(status.Duties, string(name))
	}
	for _, warning := range now.Config.Warnings {
		status.Warnings = append(status.Warnings, warning.String())
	}
}

// Get never returns nil once Start has succeeded.
func (s *Store) Get() *Snapshot { return s.current.Load() }

// Next returns a channel that the next Snapshot closes. Take it before Get.
func (s *Store) Next() <-chan struct{} { return s.changes.Changed() }

// Current returns both, in the right order.
func (s *Store) Current() (*Snapshot, <-chan struct{}) {
	next := s.Next()
	return s.Get(), next
}

// Close deletes what the Store has kept on disk, if the node was ordered to be released.
func (s *Store) Close() error {
	if now := s.Get(); now == nil || now.Order == NoOrder {
		return nil
	}
	return s.state.clear()
}

// Prepare reads the machine and the kubelet, so that Start has less to do. It writes nothing.
func (s *Store) Prepare() { _, _ = s.watch.refresh() } // Start meets an error again

// Start makes the first Snapshot. With a bad file it takes the last good one that this node ran, if any.
func (s *Store) Start() error {
	s.watch.Node.Mode, s.labels = s.state.mode(), s.state.labels()
	if _, err := s.watch.refresh(); err != nil {
		return err
	}
	s.seeNode()
	s.seeOrder()
	s.seeMigration()
	s.good = s.state.file()
	if err := s.read(config.Load(s.deps.ConfigFile, s.deps.ConfigDir)); s.Get() == nil {
		return err
	}
	return nil
}

// Run implements duty.Duty.
func (s *Store) Run(ctx context.Context) error {
	type reading struct {
		file *config.File
		err  error
	}
	readings := make(chan reading)
	watchFile := func(ctx context.Context) error {
		config.Watch(ctx, s.deps.ConfigFile, s.deps.ConfigDir, func(file *config.File, err error) {
			select {
			case readings <- reading{file, err}:
			case <-ctx.Done():
			}
		})
		return nil
	}
	return duty.Together(ctx, watchFile, func(ctx context.Context) error {
		ticker := time.NewTicker(hostPeriod)
		defer ticker.Stop()
		for {
			changed := false
			select {
			case <-ctx.Done():
				return nil
			case r := <-readings:
				_ = s.read(r.file, r.err) // health has the error
			case <-s.nodeChanged:
				changed = s.seeNode()
			case <-ticker.C:
				var err error
				if changed, err = s.watch.refresh(); err != nil {
					s.deps.Log.Warn("Could not read the machine; keeping the last reading", "err", err)
				}
				changed = s.seeOrder() || changed
				changed = s.seeMigration() || changed
			case generation := <-s.expected:
				s.expectKubelet()
				generation <- s.generation
			}
			if changed {
				_ = s.refit() // as above
			}
		}
	})
}

func (s *Store) seeNode() (changed bool) {
	node, seen := s.deps.Node.Get()
	if !seen {
		return false
	}
	if changed = s.seeLabels(node.Labels); factsOf(node) == s.watch.Node {
		return changed
	}
	s.watch.Node = factsOf(node)
	if err := s.state.keepMode(s.watch.Node.Mode); err != nil {
		s.deps.Log.Warn("Could not store the mode label", "err", err)
	}
	return true
}

func (s *Store) seeOrder() (changed bool) {
	was := s.order
	s.order = s.deps.Order(was)
	return s.order != was
}

// released returns the Snapshot of an ordered release, which no fault in the settings may hold up.
func (s *Store) released() (*Snapshot, error) {
	var next *Snapshot
	if s.good != nil {
		next, _ = Fit(s.good, s.watch.Host) // else the defaults do
	}
	if next == nil {
		var err error
		if next, err = fitDefaults(s.watch.Host); err != nil {
			return nil, err
		}
	}
	next.Mode, next.Order = config.Release, s.order
	next.Config.StatusStartJitter.Duration = 0
	return next, nil
}

func (s *Store) read(file *config.File, unreadable error) error {
	digest := digestOf(s.deps.ConfigFile)
	news := digest != s.digest || !reflect.DeepEqual(file, s.latest) || !reflect.DeepEqual(unreadable, s.unreadable)
	s.latest, s.unreadable, s.digest = file, unreadable, digest
	err := s.refit()
	switch {
	case !news:
	case err != nil:
		s.loads.WithLabelValues("refused").Inc()
	default:
		s.loads.WithLabelValues("applied").Inc()
		now := s.Get()
		s.deps.Log.Info("Configuration applied", "nodePool", now.Config.NodePool, "mode", now.Mode, "duties", now.Config.Duties(),
			"reserved", now.Reservation.CPUs.String(), "reservedSource", now.Reservation.Source)
		for _, warning := range now.Config.Warnings {
			s.deps.Log.Warn("Configuration warning", "warning", warning.String())
		}
	}
	return err
}

// refit publishes a Snapshot from the latest file or, returning why not, from the last good one.
func (s *Store) refit() error {
	next, refusal := s.tryLatest()
	v := duty.Healthy
	if refusal != nil {
		v = duty.Unhealthy("InvalidConfiguration", refusal)
		if next = s.fallBack(); next != nil && next.File == s.good {
			v.Message = "the last good settings stay in force: " + v.Message
		}
	} else if s.order == NoOrder && s.poolUnknown() {
		v = duty.Unhealthy("NodePoolUnknown", errPoolUnknown)
	} else if _, err := modeOf(next.Config.Mode, s.watch.Node.Mode); err != nil && s.order == NoOrder {
		v = duty.Unhealthy("InvalidModeLabel", err)
	} else if next.Mode == config.Observe && !next.Config.CPU.Enabled { // else the CPU duty says so
		v = duty.Remark(report.ReasonObserving, "the mode is observe, so the agent only reports")
	}
	if next != nil {
		// A release would take the grants away before the kubelet has them.
		if next.HandsBack = next.Mode == config.Release && next.Migrated; next.HandsBack {
			next.Mode = config.Enforce
		}
		s.generation++
	}
	// The status comes first, so that no duty is seen ahead of it.
	s.Update(func(status *duty.Status) { status.Generation, status.Health = s.generation, v })
	if next != nil {
		next.Generation, next.Digest = s.generation, s.digest
		if was := s.current.Swap(next); was != nil && was.Config.NodePool != next.Config.NodePool {
			s.deps.Log.Info("The node pool changed", "from", was.Config.NodePool, "to", next.Config.NodePool)
		}
		s.changes.Notify()
	}
	return refusal
}

func (s *Store) tryLatest() (*Snapshot, error) {
	if s.order != NoOrder {
		return s.released()
	}
	if s.latest == nil {
		return nil, s.unreadable
	}
	if s.poolUnknown() {
		return s.withoutPool()
	}
	next, err := s.fitPool()
	if err != nil || next.File == s.good {
		return next, err
	}
	if err := next.check(); err != nil {
		return nil, err
	}
	s.good = next.File
	if err := s.state.keepFile(s.good); err != nil {
		s.deps.Log.Warn("Could not store the configuration as the last good one", "err", err)
	}
	return next, nil
}

// fallBack returns nil only if the agent has never had settings, and no label asks it to stand back.
func (s *Store) fallBack() *Snapshot {
	if s.good != nil {
		if next, err := Fit(s.good, s.watch.Host); err == nil {
			return next
		}
	}
	next := s.Get()
	if next != nil {
		next = fitResolved(next.File, next.Config, s.watch.Host)
	} else if mode, _ := modeOf(config.Enforce, s.watch.Node.Mode); mode != config.Enforce {
		next, _ = fitDefaults(s.watch.Host) // the file's error is the one to report
	}
	if next == nil {
		return nil
	}
	if next.Mode == config.Enforce && next.File != s.good {
		next.Mode = config.Observe // these are not the operator's settings for this node
	}
	return next
}
