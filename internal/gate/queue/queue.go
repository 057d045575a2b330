// Package queue decides when image pulls start: it merges identical ones,
// orders them by pod priority and holds them within the limits.
package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// ErrPodDeleted ends the wait of a caller whose pod is gone.
var ErrPodDeleted = errors.New("the pod was deleted, so its image pull is cancelled")

// MaxWaiting is the most pulls that may wait. A node has far fewer containers.
const MaxWaiting = 10_000

// ErrFull refuses a pull beyond MaxWaiting.
var ErrFull = fmt.Errorf("%d image pulls wait on this node already; the kubelet will try again", MaxWaiting)

// Queue runs pulls whose result is a T. It is safe for concurrent use and needs no stopping.
type Queue[T any] struct {
	// Progress watches the runtime's downloads for some time. It may be nil, and is set before first use.
	Progress func(ctx context.Context, length time.Duration) Progress

	mu     sync.Mutex
	limits gateapi.Limits
	bucket *rate.Limiter // nil without a rate limit
	refill *time.Timer
	pods   podTable

	joinable map[key]*pull[T]
	waiting  backlog[T]
	running  map[*pull[T]]bool
	arrivals uint64
	// used is the slots that are taken, and overdue the pulls that have given theirs up.
	used, overdue usage
	totals        gateapi.Totals
}

// pull is one call to the runtime, shared by its callers.
type pull[T any] struct {
	request Request
	fetch   func(context.Context) (T, error)
	callers []*caller
	// rank is the highest priority among its callers. index is its place in each order of its lane.
	rank    int64
	arrival uint64
	index   [2]int
	queued  time.Time
	started time.Time
	slot    slot
	cancel  context.CancelFunc // nil while waiting
	// overtakes counts the starts that passed it while it was the oldest that could start.
	overtakes int

	done   chan struct{}
	result T
	err    error
}

type caller struct {
	pod        gateapi.Pod
	background bool
	deleted    chan struct{}
}

// New returns an empty queue.
func New[T any](limits gateapi.Limits) *Queue[T] {
	q := &Queue[T]{
		joinable: map[key]*pull[T]{}, running: map[*pull[T]]bool{},
		waiting: backlog[T]{ordinary: map[string]*lane[T]{}, critical: map[string]*lane[T]{}},
		used:    usage{registries: map[string]int{}}, overdue: usage{registries: map[string]int{}},
	}
	q.SetLimits(limits)
	return q
}

// SetLimits applies at once. Lowering a limit cancels nothing, and running pulls keep their slot timeout.
func (q *Queue[T]) SetLimits(limits gateapi.Limits) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limits = limits
	burst := max(limits.Burst, 1)
	switch {
	case limits.QPS <= 0:
		q.bucket = nil
	case q.bucket == nil:
		q.bucket = rate.NewLimiter(rate.Limit(limits.QPS), burst)
	default:
		q.bucket.SetLimit(rate.Limit(limits.QPS))
		q.bucket.SetBurst(burst)
	}
	q.dispatch()
}

// Do waits for a slot, runs fetch and returns its result. Identical requests share one fetch,
// whose context ends when the last of them has stopped waiting.
func (q *Queue[T]) Do(ctx context.Context, request Request, fetch func(context.Context) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	c := &caller{pod: request.pod, background: request.Background, deleted: make(chan struct{})}
	p, err := q.join(request, c, fetch)
	if err != nil {
		return none, err
	}
	select {
	case <-p.done:
		// A pull that a deletion cancelled is done as well.
		select {
		case <-c.deleted:
			return none, ErrPodDeleted
		default:
			return p.result, p.err
		}
	case <-c.deleted:
		return none, ErrPodDeleted
	case <-ctx.Done():
		q.mu.Lock()
		defer q.mu.Unlock()
		q.leave(p, c)
		return none, ctx.Err()
	}
}

func (q *Queue[T]) join(request Request, c *caller, fetch func(context.Context) (T, error)) (*pull[T], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.expirePods(); q.pods.deleted[c.pod.UID] {
		return nil, ErrPodDeleted
	}
	p, merged := q.joinable[request.key]
	switch {
	case merged:
		q.totals.Merged++
	case q.waiting.count >= MaxWaiting:
		return nil, ErrFull
	default:
		q.arrivals++
		p = &pull[T]{request: request, fetch: fetch, rank: q.priority(c), arrival: q.arrivals, queued: time.Now(), done: make(chan struct{})}
		q.joinable[request.key] = p
		q.waiting.add(p)
	}
	p.callers = append(p.callers, c)
	q.setRank(p, max(p.rank, q.priority(c)))
	q.dispatch()
	return p, nil
}

// leave takes c off p, and cancels p if nobody else waits for it. A running
// pull keeps its slot until fetch has returned.
func (q *Queue[T]) leave(p *pull[T], c *caller) {
	i := slices.Index(p.callers, c)
	if i < 0 {
		return
	}
	p.callers = slices.Delete(p.callers, i, i+1)
	if q.rerank(p); len(p.callers) > 0 {
		return
	}
	q.seal(p)
	if p.cancel != nil {
		p.cancel()
		return
	}
	q.waiting.remove(p)
	q.totals.Cancelled++
}

// seal makes later requests for the same image start a pull of their own.
func (q *Queue[T]) seal(p *pull[T]) {
	if q.joinable[p.request.key] == p {
		delete(q.joinable, p.request.key)
	}
}
