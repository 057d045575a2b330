package cpus

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
)

type metrics struct {
	cpus, free, unmet *prometheus.GaugeVec
	hooks             *prometheus.HistogramVec
	waiting           prometheus.Gauge
	evictions         *prometheus.CounterVec
	panics            prometheus.Counter
	// nodes have a series in free. Only count uses them.
	nodes []string
}

func newMetrics(d *Duty) *metrics {
	with := promauto.With(d.Metrics)
	m := &metrics{
		cpus: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "stowage_cpus", Help: "CPUs in each set: online, reserved, shared and exclusive.",
		}, []string{"set"}),
		free: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "stowage_free_cpus", Help: "CPUs of each NUMA node that are neither reserved nor granted.",
		}, []string{"numa_node"}),
		unmet: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "stowage_unplaced_containers", Help: "Containers that do not hold what they ask for.",
		}, []string{"reason"}),
		waiting: with.NewGauge(prometheus.GaugeOpts{Name: "stowage_waiting_pods", Help: "Pods with a container that is refused for lack of room."}),
		hooks: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "stowage_hook_duration_seconds", Help: "Time spent in a runtime hook.",
			// A runtime waits 2 s by default.
			Buckets: []float64{0.0001, 0.0005, 0.0025, 0.01, 0.05, 0.25, 0.5, 1, 2},
		}, []string{"hook"}),
		evictions: duty.Counters(d.Metrics, "stowage_placement_evictions_total", "Requests to evict a pod after placementTimeout.", "result", "succeeded", "failed"),
		panics:    d.Panics,
	}
	m.cpus.WithLabelValues("exclusive") // which an alert divides by
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "stowage_nri_connected", Help: "1 while the runtime's hooks arrive.",
	}, func() float64 { return duty.OneIf(d.hooked()) })
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "stowage_cpuset_writes_total", Help: "Writes to cpuset files.",
	}, func() float64 {
		if e, err := d.Cgroups(); err == nil {
			return float64(e.Writes())
		}
		return 0
	})
	return m
}

func newNoticeCounts(registry prometheus.Registerer) *prometheus.CounterVec {
	counts := duty.Counters(registry, "stowage_placement_events_total", "Grants, releases, moves and refusals. A repeated refusal counts once.", "reason")
	for _, kind := range []grants.Kind{
		grants.Granted, grants.Released, grants.Moved, grants.Displaced, grants.Lost,
		grants.Unlocated, grants.Refused, grants.ResizeRefused, grants.Shortfall,
	} {
		counts.WithLabelValues(string(kind))
	}
	return counts
}

func (m *metrics) observeHook(hook string, took time.Duration, panicked bool) {
	m.hooks.WithLabelValues(hook).Observe(took.Seconds())
	if panicked {
		m.panics.Inc()
	}
}

// count sets the gauges. state is nil while the duty is off.
func (m *metrics) count(s *settings.Snapshot, view grants.View, state *placement.State) {
	exclusive, shared := 0, s.Machine.Online.Len()
	switch {
	case !view.KeptPool.IsEmpty():
		exclusive, shared = shared-view.KeptPool.Len(), view.KeptPool.Len()
	case state != nil:
		exclusive, shared = state.Exclusive().Len(), state.Shared().Len()
	}
	m.cpus.WithLabelValues("online").Set(float64(s.Machine.Online.Len()))
	m.cpus.WithLabelValues("reserved").Set(float64(s.Reservation.CPUs.Len()))
	m.cpus.WithLabelValues("shared").Set(float64(shared))
	m.cpus.WithLabelValues("exclusive").Set(float64(exclusive))
	unmet := map[grants.Kind]int{grants.Refused: 0, grants.ResizeRefused: 0, grants.Shortfall: 0}
	waiting := 0
	for _, pod := range view.Pods {
		refused := unmet[grants.Refused]
		for _, c := range pod.Containers {
			if c.Problem != nil {
				unmet[c.Problem.Kind]++
			}
		}
		waiting += min(unmet[grants.Refused]-refused, 1)
	}
	m.waiting.Set(float64(waiting))
	for kind, count := range unmet {
		m.unmet.WithLabelValues(string(kind)).Set(float64(count))
	}
}

// countFree drops the series of a node that is gone.
func (m *metrics) countFree(usages []placement.NodeUsage) {
	var nodes []string
	for _, usage := range usages {
		id := strconv.Itoa(usage.ID)
		m.free.WithLabelValues(id).Set(float64(usage.FreeCPUs.Len()))
		nodes = append(nodes, id)
	}
	for _, id := range m.nodes {
		if !slices.Contains(nodes, id) {
			m.free.DeleteLabelValues(id)
		}
	}
	m.nodes = nodes
}
