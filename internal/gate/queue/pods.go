package queue

import (
	"maps"
	"math"
	"slices"
	"time"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// backgroundRank is below every pod priority.
const backgroundRank = math.MinInt32 - 1

// podTable is what the agent last said, good until expires.
type podTable struct {
	priorities map[string]int32
	deleted    map[string]bool
	expires    time.Time
}

// SetPods replaces the priorities, also of pulls that already wait, and
// cancels the pulls of deleted pods. Once the lease ends, all pods are equal.
func (q *Queue[T]) SetPods(pods gateapi.Pods) {
	table := podTable{
		priorities: pods.Priorities,
		deleted:    map[string]bool{},
		expires:    time.Now().Add(min(pods.Lease, gateapi.MaxLease)),
	}
	for _, uid := range pods.Deleted {
		table.deleted[uid] = uid != "" // callers without a pod have the empty UID
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pods = table
	for _, p := range slices.AppendSeq(q.waiting.all(), maps.Keys(q.running)) {
		q.rerank(p)
		for _, c := range slices.Clone(p.callers) {
			if table.deleted[c.pod.UID] {
				close(c.deleted)
				q.leave(p, c)
			}
		}
	}
	q.dispatch()
}

// expirePods makes all pods equal once the lease has ended.
func (q *Queue[T]) expirePods() {
	if q.pods.expires.IsZero() || time.Now().Before(q.pods.expires) {
		return
	}
	q.pods = podTable{}
	for _, p := range slices.AppendSeq(q.waiting.all(), maps.Keys(q.running)) {
		q.rerank(p)
	}
}

// priority is 0 for an unknown pod.
func (q *Queue[T]) priority(c *caller) int64 {
	if c.background {
		return backgroundRank
	}
	return int64(q.pods.priorities[c.pod.UID])
}

func (q *Queue[T]) rerank(p *pull[T]) {
	rank := int64(backgroundRank)
	for _, c := range p.callers {
		rank = max(rank, q.priority(c))
	}
	q.setRank(p, rank)
}

func (q *Queue[T]) setRank(p *pull[T], rank int64) {
	if waits := p.cancel == nil; waits && rank != p.rank {
		q.waiting.remove(p)
		defer q.waiting.add(p)
	}
	p.rank = rank
}
