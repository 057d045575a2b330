package imagegc

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Report is the outcome of one pass.
type Report struct {
	// Images has every image that the pass found, least recently used first.
	Images []Outcome
	// Disk is the last measurement.
	Disk Disk
	// Unmatched has the entries of Policy.Keep that match no image.
	Unmatched []string
	// LedgerErr is why ages cannot be stored, if so. Collection goes on from memory.
	LedgerErr error
}

// Outcome is a Decision and what came of it.
type Outcome struct {
	Decision
	// LastUsed is zero for an image never seen in use. No decision depends on it.
	LastUsed time.Time
	// Removed is whether this pass removed the image.
	Removed bool
	// Err is why the runtime refused to remove it.
	Err error
}

// Collect runs one pass. It looks at each image again just before removing it,
// and at the disk after. When a listing fails it removes nothing more, and
// returns the error with what it has done so far. A refused removal is recorded
// in its Outcome, and the pass goes on. A dry run does not wait for other passes.
func (c *Collector) Collect(ctx context.Context, p Policy) (Report, error) {
	r, err := p.compile()
	if err != nil {
		return Report{}, err
	}
	if !p.DryRun {
		c.passing.Lock()
		defer c.passing.Unlock()
	}
	state, err := c.observe(ctx)
	if err == nil {
		state.Resolved, err = Resolve(ctx, c.runtime, p, state.Images)
		r.resolved = state.Resolved
	}
	if ctx.Err() == nil {
		c.update(func(l *ledger) { l.blind = err != nil })
	}
	if err != nil {
		return Report{}, err
	}
	decisions := r.classify(state)
	if p.DryRun {
		r.estimateSpace(decisions, state.Disk)
	}
	report := Report{Images: make([]Outcome, len(decisions)), Disk: state.Disk, Unmatched: r.unmatched(state.Images)}
	c.update(func(l *ledger) {
		for i, d := range decisions {
			report.Images[i].Decision = d
			if e, ok := l.entries[d.Image.ID]; ok {
				report.Images[i].LastUsed = e.lastUsed
			}
		}
	})
	if !p.DryRun {
		err = c.sweep(ctx, r, &report)
	}
	c.save()
	c.update(func(*ledger) { report.LedgerErr = c.saveErr })
	return report, err
}

func (c *Collector) observe(ctx context.Context) (State, error) {
	var s State
	var err error
	if s.Images, err = c.runtime.Images(ctx); err != nil {
		return s, err
	}
	c.update(func(l *ledger) { l.sync(s.Images) })
	if s.Uses, err = c.uses(ctx); err != nil {
		return s, err
	}
	for i := range s.Images {
		if img := &s.Images[i]; img.InventedDigests {
			img.InventedDigests = !c.pulled(*img)
		}
	}
	c.update(func(l *ledger) { s.Ages = l.ages() })
	s.Disk, err = c.measure(ctx)
	return s, err
}

// pulled reports whether img is known to be from a registry, now or from before.
func (c *Collector) pulled(img Image) (known bool) {
	news := c.opts.Pulled != nil && c.opts.Pulled(img)
	c.update(func(l *ledger) {
		if e, ok := l.entries[img.ID]; ok {
			e.pulled = e.pulled || news
			known = e.pulled
		}
	})
	return known
}

func (c *Collector) measure(ctx context.Context) (Disk, error) {
	disk, err := c.runtime.Disk(ctx)
	if err == nil && disk.Capacity == 0 {
		err = errors.New("the image filesystem reports no capacity")
	}
	return disk, err
}

// unmatched helps to find a typo before it costs an image.
func (r rules) unmatched(images []Image) []string {
	left := slices.DeleteFunc(slices.Clone(r.keep), func(p pattern) bool { return p.reason != KeepList })
	for _, img := range images {
		if len(left) == 0 {
			break
		}
		keys := img.keys()
		left = slices.DeleteFunc(left, func(p pattern) bool { return r.matches(p, img, keys) })
	}
	var texts []string
	for _, p := range left {
		texts = append(texts, p.text)
	}
	return texts
}
