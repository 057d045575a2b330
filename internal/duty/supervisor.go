package duty

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

const (
	firstRestart = time.Second
	lastRestart  = time.Minute
	// recovery is how long a duty that has crashed must run again before it counts as working.
	recovery = 30 * time.Second
)

// Supervisor runs duties, and sums up their status.
type Supervisor struct {
	log      *slog.Logger
	failures *prometheus.CounterVec
	changes  notify.Signal

	mu     sync.Mutex
	duties []Duty
	// complete is true once every duty is added. crashed holds the names that have not recovered.
	complete bool
	crashed  map[string]bool

	logMu  sync.Mutex
	logged Health
}

// NewSupervisor returns one without duties.
func NewSupervisor(log *slog.Logger, metrics prometheus.Registerer) *Supervisor {
	s := &Supervisor{log: log, crashed: map[string]bool{}, logged: Starting}
	s.failures = Counters(metrics, "stowage_duty_failures_total", "Times that a duty or one of its hooks panicked or failed, and was started again.", "duty")
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "stowage_ready", Help: "1 while the agent does all that its settings ask.",
	}, func() float64 { return OneIf(s.Summary().Health.Ready) })
	return s
}

// Add lets duties count in the Summary, in this order.
func (s *Supervisor) Add(duties ...Duty) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.duties = append(s.duties, duties...)
}

// Duties returns those that were added.
func (s *Supervisor) Duties() []Duty {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.duties
}

// Reached returns the generation of the settings on which a duty has acted.
func (s *Supervisor) Reached(name string) uint64 {
	duties := s.Duties()
	return duties[slices.IndexFunc(duties, func(d Duty) bool { return d.Name() == name })].Status().Generation
}

// Failures counts a duty's crashes.
func (s *Supervisor) Failures(name string) prometheus.Counter {
	return s.failures.WithLabelValues(name)
}

// Run runs the duties until ctx ends. The agent is not ready before.
func (s *Supervisor) Run(ctx context.Context) {
	s.update(func() { s.complete = true })
	var running sync.WaitGroup
	for _, d := range s.Duties() {
		running.Go(func() { s.Supervise(ctx, d.Name(), d.Run, OnChange(d.Changed, s.notify)) })
	}
	running.Wait()
}

// Supervise keeps loops going until ctx ends, and the agent unready from each crash until the recovery.
func (s *Supervisor) Supervise(ctx context.Context, name string, loops ...Loop) {
	failures, backoff := s.Failures(name), notify.Backoff(firstRestart, lastRestart)
	loops = append(loops, func(ctx context.Context) error {
		if notify.Sleep(ctx, recovery) {
			s.update(func() { delete(s.crashed, name) })
		}
		return nil
	})
	for {
		began := time.Now()
		err := Together(ctx, loops...)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastRestart {
			backoff = notify.Backoff(firstRestart, lastRestart)
		}
		delay := backoff.Step()
		failures.Inc()
		s.update(func() { s.crashed[name] = true })
		s.log.Error("A duty stopped and will start again", "duty", name, "in", delay, "err", err)
		if !notify.Sleep(ctx, delay) {
			return
		}
	}
}

func (s *Supervisor) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.notify()
}

func (s *Supervisor) notify() {
	defer s.changes.Notify()
	s.logMu.Lock()
	defer s.logMu.Unlock()
	switch health := s.Summary().Health; {
	case health == s.logged || health == Starting:
	case health.Ready:
		s.logged = health
		s.log.Info("Ready", "reason", health.Reason, "message", health.Message)
	default:
		s.logged = health
		s.log.Error("Not ready", "reason", health.Reason, "message", health.Message)
	}
}

// Changed returns a channel that closes when a duty's does, or when one crashes or recovers.
func (s *Supervisor) Changed() <-chan struct{} { return s.changes.Changed() }

// Summary joins the status of all duties but those named. Its Generation is the newest, and a
// duty that has not reached that has something Left. So a Summary that is Undone is so for that Generation.
func (s *Supervisor) Summary(except ...string) Status {
	s.mu.Lock()
	duties, complete, crashed := s.duties, s.complete, slices.Sorted(maps.Keys(s.crashed))
	s.mu.Unlock()

	sum := Status{Features: map[report.Feature]report.FeatureStatus{}}
	var healths []Health
	for _, name := range crashed {
		healths = append(healths, Health{Reason: reasonFailed, Message: crashMessage(name)})
	}
	if !complete {
		healths = append(healths, Starting)
	}
	generations := make([]uint64, len(duties))
	for i, d := range duties {
		if slices.Contains(except, d.Name()) {
			generations[i] = math.MaxUint64
			continue
		}
		status := d.Status()
		generations[i], healths = status.Generation, append(healths, status.Health)
		sum.add(status)
		for feature, found := range status.Features {
			if found.State == report.StateWorking && slices.Contains(crashed, d.Name()) {
				sum.Features[feature] = report.Failing(reasonFailed, crashMessage(d.Name()))
			}
		}
	}
	for i, d := range duties {
		if generations[i] < sum.Generation {
			sum.Left = append(sum.Left, "the "+d.Name()+" duty has not acted on the present settings yet")
		}
	}
	sum.Health = join(healths)
	return sum
}

func crashMessage(name string) string {
	return "the " + name + " duty failed and is starting again; see the agent's log"
}

func (s *Status) add(other Status) {
	s.Generation = max(s.Generation, other.Generation)
	maps.Copy(s.Features, other.Features)
	s.Conditions = append(s.Conditions, other.Conditions...)
	s.Topology, s.CgroupVersion, s.NRI = cmp.Or(other.Topology, s.Topology), cmp.Or(other.CgroupVersion, s.CgroupVersion), cmp.Or(other.NRI, s.NRI)
	s.HoldsTaint = s.HoldsTaint || other.HoldsTaint
	s.Would = append(s.Would, other.Would...)
	s.Left, s.LeftInCluster, s.Notes = append(s.Left, other.Left...), append(s.LeftInCluster, other.LeftInCluster...), append(s.Notes, other.Notes...)
}
