package isolation

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"stowage.dev/stowage/cpuset"
)

var (
	switchesDesc   = prometheus.NewDesc("stowage_grant_involuntary_switches_total", "Times that a thread on a grant had to give up its CPU.", nil, nil)
	waitDesc       = prometheus.NewDesc("stowage_grant_runqueue_wait_seconds_total", "Time that threads on grants waited for a CPU.", nil, nil)
	throttledDesc  = prometheus.NewDesc("stowage_grant_throttled_seconds_total", "Time that containers on grants were throttled.", nil, nil)
	interruptsDesc = prometheus.NewDesc("stowage_grant_interrupts_total", "Interrupts on granted CPUs, from a device or from the processor itself.", []string{"source"}, nil)
	remoteDesc     = prometheus.NewDesc("stowage_grant_remote_memory_bytes", "Anonymous memory of containers on grants that is on other NUMA nodes than their CPUs.", nil, nil)
)

// collector sums over all grants what has happened between two scrapes, so it costs nothing without them.
type collector struct {
	duty *Duty

	mu sync.Mutex
	// last is by cgroup.
	last                    map[string]counts
	lastInterrupts          map[string]interrupt
	switches, device, local int64
	waited, throttled       time.Duration
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{switchesDesc, waitDesc, throttledDesc, interruptsDesc, remoteDesc} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var remote int64
	var known cpuset.Set
	var interrupts map[string]interrupt
	now := map[string]counts{}
	for _, r := range c.duty.running() {
		now[r.leaf.Dir], remote = c.duty.count(r), remote+r.remoteBytes(c.duty.Settings.Get().Machine)
		if before, seen := c.last[r.leaf.Dir]; seen {
			switches, waited, throttled := now[r.leaf.Dir].since(before)
			c.switches, c.waited, c.throttled, known = c.switches+switches, c.waited+waited, c.throttled+throttled, known.Union(r.cpus)
		}
	}
	if len(now) > 0 {
		interrupts = c.duty.readInterrupts()
	}
	for id, row := range interrupts {
		if count := row.since(c.lastInterrupts[id], known); isDevice(id) {
			c.device += count
		} else {
			c.local += count
		}
	}
	c.last, c.lastInterrupts = now, interrupts
	out <- prometheus.MustNewConstMetric(switchesDesc, prometheus.CounterValue, float64(c.switches))
	out <- prometheus.MustNewConstMetric(waitDesc, prometheus.CounterValue, c.waited.Seconds())
	out <- prometheus.MustNewConstMetric(throttledDesc, prometheus.CounterValue, c.throttled.Seconds())
	out <- prometheus.MustNewConstMetric(interruptsDesc, prometheus.CounterValue, float64(c.device), "device")
	out <- prometheus.MustNewConstMetric(interruptsDesc, prometheus.CounterValue, float64(c.local), "processor")
	out <- prometheus.MustNewConstMetric(remoteDesc, prometheus.GaugeValue, float64(remote))
}
