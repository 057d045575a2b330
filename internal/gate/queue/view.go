package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// Limits returns the limits in force.
func (q *Queue[T]) Limits() gateapi.Limits {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.limits
}

// Totals returns the counts since New.
func (q *Queue[T]) Totals() gateapi.Totals {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.totals
}

// Pulls lists the running pulls, then the waiting ones by priority.
func (q *Queue[T]) Pulls() []gateapi.Pull {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expirePods()
	running := slices.SortedFunc(maps.Keys(q.running), func(a, b *pull[T]) int {
		return cmp.Or(a.started.Compare(b.started), cmp.Compare(a.arrival, b.arrival))
	})
	waiting := q.waiting.all()
	slices.SortFunc(waiting, func(a, b *pull[T]) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.arrival, b.arrival)) })
	pulls := make([]gateapi.Pull, 0, len(running)+len(waiting))
	for _, p := range slices.Concat(running, waiting) {
		pulls = append(pulls, q.describe(p))
	}
	return pulls
}

func (q *Queue[T]) describe(p *pull[T]) gateapi.Pull {
	view := gateapi.Pull{Image: p.request.image, Queued: p.queued, Started: p.started, Callers: len(p.callers)}
	if p.rank != backgroundRank {
		view.Priority = int32(p.rank)
	} else {
		view.Background = len(p.callers) > 0
	}
	for _, c := range p.callers {
		if c.pod.UID != "" && !slices.Contains(view.Pods, c.pod) {
			view.Pods = append(view.Pods, c.pod)
		}
	}
	switch {
	case p.started.IsZero():
		view.State, view.Reason = gateapi.Waiting, q.reason(p)
	case p.slot == noSlot:
		view.State = gateapi.Overdue
	default:
		view.State = gateapi.Running
	}
	return view
}

func (q *Queue[T]) reason(p *pull[T]) string {
	registry := p.request.registry
	switch {
	case q.slotFor(p.lane()) != noSlot:
		return fmt.Sprintf("the node starts at most %d pulls a second", q.limits.QPS)
	case q.used.nodeFull(q.limits):
		return fmt.Sprintf("the node's limit of %d at a time is reached", q.limits.Parallel)
	}
	return fmt.Sprintf("the limit of %d at a time from %s is reached", q.limits.OfRegistry(registry), registry)
}
