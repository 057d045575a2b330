package queue

import (
	"context"
	"time"

	"stowage.dev/stowage/internal/fault"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

// Nothing starves: once the oldest pull that could start has waited for
// patience, at most maxOvertakes others start before it. Priority still decides most starts,
// however long the backlog.
const (
	patience     = time.Minute
	maxOvertakes = 3
)

type slot int

const (
	noSlot slot = iota
	ordinarySlot
	criticalSlot
)

// usage is the slots that are taken.
type usage struct {
	node       int
	registries map[string]int
	critical   bool
}

func (u *usage) count(taken slot, registry string, sign int) {
	switch taken {
	case ordinarySlot:
		u.node += sign
		if u.registries[registry] += sign; u.registries[registry] == 0 {
			delete(u.registries, registry)
		}
	case criticalSlot:
		u.critical = sign > 0
	case noSlot:
	}
}

func (u usage) nodeFull(limits gateapi.Limits) bool {
	return limits.Parallel > 0 && u.node >= limits.Parallel
}

func (u usage) registryFull(limits gateapi.Limits, registry string) bool {
	limit := limits.OfRegistry(registry)
	return limit > 0 && u.registries[registry] >= limit
}

// slotFor returns the slot that a pull of that lane could take now.
func (q *Queue[T]) slotFor(key laneKey) slot {
	switch {
	case !q.used.nodeFull(q.limits) && !q.used.registryFull(q.limits, key.registry):
		return ordinarySlot
	case q.limits.CriticalSlot && !q.used.critical && key.critical:
		return criticalSlot
	}
	return noSlot
}

// dispatch starts every pull that may start now.
func (q *Queue[T]) dispatch() {
	for q.expirePods(); q.waiting.count > 0 && q.hasToken(); {
		next, oldest := q.choose()
		if next == nil {
			return
		}
		if q.bucket != nil {
			q.bucket.Allow()
		}
		if next != oldest {
			oldest.overtakes++
		}
		q.start(next, q.slotFor(next.lane()))
	}
}

// choose returns the pull to start and the oldest that could. A pull whose
// registry is full holds up no other.
func (q *Queue[T]) choose() (next, oldest *pull[T]) {
	among := func(lanes map[string]*lane[T]) {
		for _, l := range lanes {
			best, first := l[byRank].pulls[0], l[byArrival].pulls[0]
			if q.slotFor(best.lane()) == noSlot {
				continue
			}
			if next == nil || before(byRank, best, next) {
				next = best
			}
			if oldest == nil || before(byArrival, first, oldest) {
				oldest = first
			}
		}
	}
	if among(q.waiting.critical); !q.used.nodeFull(q.limits) {
		among(q.waiting.ordinary)
	}
	if oldest != nil && oldest.overtakes >= maxOvertakes && time.Since(oldest.queued) >= patience {
		return oldest, oldest
	}
	return next, oldest
}

// hasToken reports whether the rate limit allows a start. If not, dispatch runs again when it does.
func (q *Queue[T]) hasToken() bool {
	if q.bucket == nil || q.bucket.Tokens() >= 1 {
		return true
	}
	if q.refill != nil {
		q.refill.Stop()
	}
	wait := time.Duration((1 - q.bucket.Tokens()) / float64(q.bucket.Limit()) * float64(time.Second))
	q.refill = time.AfterFunc(max(wait, time.Millisecond), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.dispatch()
	})
	return false
}

func (q *Queue[T]) start(p *pull[T], taken slot) {
	ctx, cancel := context.WithCancel(context.Background())
	p.slot, p.started, p.cancel = taken, time.Now(), cancel
	q.waiting.remove(p)
	q.running[p] = true
	q.used.count(taken, p.request.registry, +1)
	q.totals.Started++
	q.totals.WaitSeconds += p.started.Sub(p.queued).Seconds()
	timeout := q.limits.SlotTimeout
	go func() {
		defer cancel()
		if timeout > 0 {
			defer time.AfterFunc(timeout, func() { q.expire(ctx, p, timeout) }).Stop()
		}
		p.err = fault.Catch(func() (err error) {
			p.result, err = p.fetch(ctx)
			return err
		})
		q.finish(p)
	}()
}

func (q *Queue[T]) finish(p *pull[T]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case p.err == nil:
		q.totals.Succeeded++
	case len(p.callers) == 0:
		q.totals.Cancelled++
	default:
		q.totals.Failed++
	}
	if q.used.count(p.slot, p.request.registry, -1); p.slot == noSlot {
		q.overdue.count(ordinarySlot, p.request.registry, -1)
	}
	delete(q.running, p)
	q.seal(p)
	close(p.done)
	q.dispatch()
}
