package queue

import (
	"container/heap"
	"slices"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// laneKey groups the waiting pulls of which either all could start or none.
type laneKey struct {
	registry string
	critical bool
}

// lane holds its pulls in two orders, so that no choice looks at more than the first of each.
type lane[T any] [2]pullHeap[T]

// The orders of a lane.
const (
	byRank = iota
	byArrival
)

func before[T any](order int, a, b *pull[T]) bool {
	if order == byRank && a.rank != b.rank {
		return a.rank > b.rank
	}
	return a.arrival < b.arrival
}

type pullHeap[T any] struct {
	order int
	pulls []*pull[T]
}

func (h *pullHeap[T]) Len() int           { return len(h.pulls) }
func (h *pullHeap[T]) Less(i, j int) bool { return before(h.order, h.pulls[i], h.pulls[j]) }

func (h *pullHeap[T]) Swap(i, j int) {
	h.pulls[i], h.pulls[j] = h.pulls[j], h.pulls[i]
	h.pulls[i].index[h.order], h.pulls[j].index[h.order] = i, j
}

func (h *pullHeap[T]) Push(value any) {
	p := value.(*pull[T])
	p.index[h.order], h.pulls = len(h.pulls), append(h.pulls, p)
}

func (h *pullHeap[T]) Pop() any {
	h.pulls = slices.Delete(h.pulls, len(h.pulls)-1, len(h.pulls))
	return nil
}

// backlog is the waiting pulls.
type backlog[T any] struct {
	// ordinary and critical are keyed by registry.
	ordinary, critical map[string]*lane[T]
	count              int
}

func (p *pull[T]) lane() laneKey {
	return laneKey{p.request.registry, p.rank >= gateapi.CriticalPriority}
}

func (b *backlog[T]) lanesOf(key laneKey) map[string]*lane[T] {
	if key.critical {
		return b.critical
	}
	return b.ordinary
}

// add takes p with its rank, which must not change until remove.
func (b *backlog[T]) add(p *pull[T]) {
	lanes := b.lanesOf(p.lane())
	l := lanes[p.request.registry]
	if l == nil {
		l = &lane[T]{{order: byRank}, {order: byArrival}}
		lanes[p.request.registry] = l
	}
	heap.Push(&l[byRank], p)
	heap.Push(&l[byArrival], p)
	b.count++
}

func (b *backlog[T]) remove(p *pull[T]) {
	lanes := b.lanesOf(p.lane())
	l := lanes[p.request.registry]
	heap.Remove(&l[byRank], p.index[byRank])
	heap.Remove(&l[byArrival], p.index[byArrival])
	if b.count--; l[byRank].Len() == 0 {
		delete(lanes, p.request.registry)
	}
}

// all returns the pulls in no order.
func (b *backlog[T]) all() []*pull[T] {
	pulls := make([]*pull[T], 0, b.count)
	for _, lanes := range []map[string]*lane[T]{b.ordinary, b.critical} {
		for _, l := range lanes {
			pulls = append(pulls, l[byRank].pulls...)
		}
	}
	return pulls
}
