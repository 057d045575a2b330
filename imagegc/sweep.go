package imagegc

import (
	"context"
	"time"
)

// sweep removes what is due. Images past the maximum age come first in the
// report, so the space that they free spares younger ones.
func (c *Collector) sweep(ctx context.Context, r rules, report *Report) error {
	full := r.aboveHigh(report.Disk)
	var listed useListing
	for i := range report.Images {
		o := &report.Images[i]
		full = full && r.aboveLow(report.Disk)
		if !o.Remove && (!full || !o.removable()) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.recheck(ctx, r, o, full, &listed); err != nil {
			return err
		}
		if !o.Remove {
			continue
		}
		if o.Err = c.runtime.Remove(ctx, o.Image.ID); o.Err == nil {
			o.Removed = true
			c.update(func(l *ledger) { l.forget(o.Image.ID) })
			c.opts.Log.Info("Removed an image", "id", o.Image.ID, "tags", o.Image.Tags, "reason", o.Reason, "unused", o.Age.Round(time.Second).String())
		}
		// Layers are shared, so only the disk knows what a removal has freed.
		disk, err := c.measure(ctx)
		if err != nil {
			return err
		}
		report.Disk = disk
	}
	return nil
}

// quickListing is the time within which a listing is simply made again for each removal.
const quickListing = 200 * time.Microsecond

// useListing is the present uses, as the ledger indexes them.
type useListing struct {
	present map[string]Use
	ended   time.Time
	took    time.Duration
}

// refresh lists the uses again, unless that would take longer than the time since the last listing. A listing is
// out of date by its own length anyway, so this at most doubles that, and listings take at most half of a sweep.
func (c *Collector) refresh(ctx context.Context, listed *useListing) error {
	if listed.took > quickListing && time.Since(listed.ended) < listed.took {
		return nil
	}
	began := time.Now()
	uses, err := c.uses(ctx)
	c.update(func(l *ledger) { listed.present = l.present(uses) })
	listed.ended, listed.took = time.Now(), time.Since(began)
	return err
}

// recheck decides o again from fresh listings: the runtime removes an image
// even if it is pinned or in use, and earlier removals took time.
func (c *Collector) recheck(ctx context.Context, r rules, o *Outcome, full bool, listed *useListing) error {
	img, found, err := c.runtime.Image(ctx, o.Image.ID)
	if err != nil {
		return err
	}
	if !found {
		o.Remove, o.Reason, o.Detail = false, Unused, "already gone"
		c.update(func(l *ledger) { l.forget(o.Image.ID) })
		return nil
	}
	if err := c.refresh(ctx, listed); err != nil {
		return err
	}
	var used bool
	c.update(func(l *ledger) {
		e := l.see(img)
		age := l.clock - e.since
		img.InventedDigests = img.InventedDigests && !e.pulled
		used = age < o.Age
		o.Decision, o.LastUsed = r.judge(img, e.keys, age, true), e.lastUsed
		for _, key := range e.keys {
			if use, ok := listed.present[key]; ok {
				o.Decision = inUse(img, use)
				break
			}
		}
	})
	// An image used since the pass began is no longer the least recently used.
	if full && !used && o.Reason == Unused {
		o.Remove, o.Reason = true, DiskUsage
	}
	return nil
}
