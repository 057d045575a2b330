package queue

import (
	"context"
	"time"

	"stowage.dev/stowage/internal/notify"
)

// Progress is what the runtime shows of its downloads. It does not say to which pull each belongs.
type Progress uint8

// The kinds of progress.
const (
	// NotShown is from a runtime on which a large pull looks like a hung one.
	NotShown Progress = iota
	Downloading
	Stalled
)

// longestLook bounds the time for which downloads are watched.
const longestLook = 30 * time.Second

// expire has a pull that has run for timeout give up its slot, once nothing is downloading. It returns when the pull ends.
func (q *Queue[T]) expire(ctx context.Context, p *pull[T], timeout time.Duration) {
	look := min(timeout/2, longestLook)
	for {
		progress := NotShown
		if q.Progress != nil {
			progress = q.Progress(ctx, look)
		}
		if progress != Downloading && q.giveUpSlot(p, progress) || !notify.Sleep(ctx, look) {
			return
		}
	}
}

// giveUpSlot lets p run on without its slot. No more pulls may do so than there are slots, so at most twice the limit ever run.
func (q *Queue[T]) giveUpSlot(p *pull[T], progress Progress) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	registry := p.request.registry
	if !q.running[p] || q.overdue.nodeFull(q.limits) || q.overdue.registryFull(q.limits, registry) {
		return false
	}
	q.used.count(p.slot, registry, -1)
	q.overdue.count(ordinarySlot, registry, +1)
	p.slot = noSlot
	q.totals.Overdue++
	// A second copy of a pull that may be downloading would only halve the speed of both.
	if progress == Stalled {
		q.seal(p)
	}
	q.dispatch()
	return true
}
