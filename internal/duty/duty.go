// Package duty is the contract that each part of the agent keeps, and the supervisor that runs them.
// Readiness, the Node's status, what observing would do and the end of a release all follow from it.
package duty

import (
	"cmp"
	"context"
	"reflect"
	"sync"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// Duty is a part of the agent that fails alone. It takes its dependencies as arguments, and imports no other duty.
type Duty interface {
	Name() string
	// Run follows the settings, and idles while they switch the duty off. It returns when
	// ctx ends. After an error or a panic it is called again.
	Run(ctx context.Context) error
	// Status does no I/O, and may be called at any time.
	Status() Status
	// Changed returns a channel that closes when the Health, or what goes on the Node, next changes.
	Changed() <-chan struct{}
	// Report fills in the duty's own part of `stowage status`.
	Report(*report.Status)
}

// Status is what a duty has to say. Its maps and slices are shared, so they are replaced and never changed.
type Status struct {
	// Generation is that of the settings which were acted on.
	Generation uint64
	Health     Health

	// These go on the Node, where what no duty mentions is left as it is.
	Features   map[report.Feature]report.FeatureStatus
	Conditions []report.Condition
	Topology   *Topology
	// CgroupVersion is 0, and NRI nil, while unknown.
	CgroupVersion int
	NRI           *bool

	// HoldsTaint keeps the start-up taint on the Node, though the agent may be ready.
	HoldsTaint bool

	// Would is what the duty would change now, under the mode Observe.
	Would []report.Action
	// Left and LeftInCluster say what is still to undo on the host and in the API, and Notes what stays for good.
	Left, LeftInCluster, Notes []string
}

// Undone reports whether nothing is left to undo.
func (s Status) Undone() bool { return len(s.Left) == 0 && len(s.LeftInCluster) == 0 }

// Would returns the actions of a duty, from messages that each complete "It would".
func Would(name config.Duty, messages []string) (actions []report.Action) {
	for _, message := range messages {
		actions = append(actions, report.Action{Duty: string(name), Message: message})
	}
	return actions
}

// Latest gives a duty its Status and Changed. The zero value is Starting.
type Latest struct {
	mu      sync.Mutex
	status  Status
	changes notify.Signal
}

// Status returns the outcome of all updates.
func (l *Latest) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.status
	status.Health = cmp.Or(status.Health, Starting)
	return status
}

// Changed returns a channel that the next update with an effect closes.
func (l *Latest) Changed() <-chan struct{} { return l.changes.Changed() }

// Update changes the status.
func (l *Latest) Update(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.status
	if change(&l.status); !reflect.DeepEqual(was, l.status) {
		l.changes.Notify()
	}
}

// SetHealth updates the health alone.
func (l *Latest) SetHealth(health Health) { l.Update(func(s *Status) { s.Health = health }) }

// SetFeature is for a duty that has one feature.
func (l *Latest) SetFeature(feature report.Feature, status report.FeatureStatus) {
	l.Update(func(s *Status) { s.Features = map[report.Feature]report.FeatureStatus{feature: status} })
}

// SetCondition is for a duty that has one condition.
func (l *Latest) SetCondition(condition report.Condition) {
	l.Update(func(s *Status) { s.Conditions = []report.Condition{condition} })
}
