// Package status is the duty that tells the API server what this node can do. It makes the Node and
// its NodeResourceTopology match the other duties' status, and writes only on change.
package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// DesiredStatus holds what the duties have to say about the node. Its methods are safe
// for concurrent use and do no I/O, and repeating a statement costs nothing.
// What was never posted is left on the Node as it is.
type DesiredStatus struct {
	mu       sync.Mutex
	posted   posted
	topology *duty.Topology

	noTopology atomic.Bool

	nodeChanged, topologyChanged notify.Trigger
}

// posted is the part of a DesiredStatus that goes on the Node.
type posted struct {
	features   map[report.Feature]timedStatus
	conditions map[string]report.Condition
	labels     map[string]string
	held       bool
	nri        timedStatus
	withdrawn  bool
}

// timedStatus remembers when a feature fell into doubt: when it last became
// failing or unknown after being neither.
type timedStatus struct {
	report.FeatureStatus
	since time.Time
}

func (t timedStatus) inDoubt() bool {
	return t.State == report.StateFailing || t.State == report.StateUnknown
}

func (t timedStatus) then(next report.FeatureStatus) timedStatus {
	if t.inDoubt() {
		return timedStatus{next, t.since}
	}
	return timedStatus{next, time.Now()}
}

// NewDesiredStatus returns a DesiredStatus on which every feature is unknown.
func NewDesiredStatus() *DesiredStatus {
	d := &DesiredStatus{nodeChanged: notify.NewTrigger(), topologyChanged: notify.NewTrigger(), posted: posted{
		features:   map[report.Feature]timedStatus{},
		conditions: map[string]report.Condition{},
		labels:     map[string]string{},
	}}
	for _, f := range report.Features() {
		d.posted.features[f] = timedStatus{report.Unknown(), time.Now()}
	}
	return d
}

// Set posts a summary of the duties. Readiness comes last, since the start-up taint goes with it.
func (d *DesiredStatus) Set(summary duty.Status) {
	for feature, status := range summary.Features {
		d.SetFeature(feature, status)
	}
	for _, condition := range summary.Conditions {
		d.SetCondition(condition)
	}
	if summary.CgroupVersion != 0 {
		d.SetCgroupVersion(summary.CgroupVersion)
	}
	if summary.NRI != nil {
		d.SetNRI(*summary.NRI)
	}
	if summary.Topology != nil {
		d.SetTopology(*summary.Topology)
	}
	health := summary.Health
	held := health == duty.Starting || summary.HoldsTaint
	if held {
		d.HoldTaint(true)
	}
	if health != duty.Starting {
		d.SetReady(health.Ready, health.Reason, health.Message)
	}
	d.HoldTaint(held)
}

// SetFeature posts what a duty has found of a feature.
func (d *DesiredStatus) SetFeature(f report.Feature, finding report.FeatureStatus) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if old := d.posted.features[f]; old.FeatureStatus != finding {
		d.posted.features[f] = old.then(finding)
		d.nodeChanged.Fire()
	}
}

// Findings returns the latest finding of every feature.
func (d *DesiredStatus) Findings() map[report.Feature]report.FeatureStatus {
	findings := map[report.Feature]report.FeatureStatus{}
	for f, t := range d.read().features {
		findings[f] = t.FeatureStatus
	}
	return findings
}

// Conditions returns the posted conditions that are not a feature's, ordered by type.
func (d *DesiredStatus) Conditions() []report.Condition { return d.read().sortedConditions() }

func (p posted) sortedConditions() []report.Condition {
	return slices.SortedFunc(maps.Values(p.conditions), func(a, b report.Condition) int { return cmp.Compare(a.Type, b.Type) })
}

// SetCondition posts a condition that is not a feature's.
func (d *DesiredStatus) SetCondition(c report.Condition) { post(d, d.posted.conditions, c.Type, c) }

// SetReady posts ReadyCondition. The start-up taint goes once it is true. Not
// calling it while the agent starts saves a write.
func (d *DesiredStatus) SetReady(ready bool, reason, message string) {
	d.SetCondition(report.NewCondition(report.ReadyCondition, ready, reason, message))
}

// HoldTaint keeps the start-up taint on a node that was ready, and is starting something again.
func (d *DesiredStatus) HoldTaint(held bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.posted.held != held {
		d.posted.held = held
		d.nodeChanged.Fire()
	}
}

func post[V comparable](d *DesiredStatus, table map[string]V, key string, value V) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if table[key] != value {
		table[key] = value
		d.nodeChanged.Fire()
	}
}

func (d *DesiredStatus) read() posted {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.posted
	return posted{maps.Clone(p.features), maps.Clone(p.conditions), maps.Clone(p.labels), p.held, p.nri, p.withdrawn}
}
