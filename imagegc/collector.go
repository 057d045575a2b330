package imagegc

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// Runtime is what a Collector needs from a container runtime.
// Its methods are called concurrently, and must give up on their own if the runtime hangs.
type Runtime interface {
	Images(ctx context.Context) ([]Image, error)
	// Image returns false if the runtime does not have the image.
	Image(ctx context.Context, ref string) (Image, bool, error)
	// ContainerUses returns the images and image volumes of all containers, exited ones included.
	// It is called up to once a second. Uses returned beside an error still count.
	ContainerUses(ctx context.Context) ([]Use, error)
	// SandboxUses returns the images that pod sandboxes run.
	SandboxUses(ctx context.Context) ([]Use, error)
	Disk(ctx context.Context) (Disk, error)
	// Remove removes the image with all its names, and returns once its space is free.
	Remove(ctx context.Context, id string) error
}

// Options configure a Collector.
type Options struct {
	// Ledger is the file that keeps ages. Only one Collector may use it at a time.
	// Without one, ages last as long as the Collector.
	Ledger string
	// Uses returns the uses that the runtime cannot know: pods that have not
	// started, and pulls. It is called in each pass and before removals.
	// Uses returned beside an error still count. It may be nil.
	Uses func(context.Context) ([]Use, error)
	// Quiet reports that the caller would know of a new container, and has seen none for some
	// seconds. Watch then lists containers every 30 seconds, not every second. It may be nil.
	Quiet func() bool
	// Pulled reports whether an image with InventedDigests is known to be from a registry. It is
	// called after Uses, and one true answer is remembered. It may be nil.
	Pulled func(Image) bool
	// Log may be nil.
	Log *slog.Logger
}

// Collector keeps the ages of a runtime's images, and removes those that are due.
// It is safe for concurrent use.
type Collector struct {
	runtime Runtime
	opts    Options
	passing sync.Mutex // one removing pass at a time

	mu      sync.Mutex
	ledger  *ledger
	saveErr error
}

const (
	// watchEvery is short enough to see every container that runs for a second.
	watchEvery = 900 * time.Millisecond
	// quietListing is how long one listing serves on a quiet node. An old one can only make an image look younger.
	quietListing = 30 * time.Second
	// longestStep is the most age that one look adds. The rest of a longer gap
	// was not watched: the process was stopped, or the machine was suspended.
	longestStep = 5 * time.Second
)

// New reads the ledger. If that is missing or cannot be trusted, every age starts at zero.
func New(runtime Runtime, opts Options) *Collector {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	if opts.Ledger == "" {
		return &Collector{runtime: runtime, opts: opts, ledger: newLedger()}
	}
	l, err := openLedger(opts.Ledger)
	if err != nil {
		opts.Log.Warn("Image ages start again from zero, so images stay longer", "err", err)
	}
	return &Collector{runtime: runtime, opts: opts, ledger: l}
}

// Watch records uses until ctx ends, and then saves the ledger. Images age only
// while Watch runs, the runtime answers and passes do not fail. Run it once at a time.
func (c *Collector) Watch(ctx context.Context) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	var last time.Time // of the previous look, zero if that failed
	var listed time.Time
	var uses []Use
	var err error
	for ctx.Err() == nil {
		if err != nil || c.opts.Quiet == nil || !c.opts.Quiet() || time.Since(listed) >= quietListing {
			listed = time.Now()
			uses, err = c.runtime.ContainerUses(ctx)
		}
		now := time.Now()
		c.update(func(l *ledger) {
			if err == nil && !last.IsZero() && !l.blind {
				l.clock += min(now.Sub(last), longestStep)
			}
			l.use(uses, now)
		})
		if last = now; err != nil {
			last = time.Time{}
		}
		c.saveIfOverstated()
		select {
		case <-ctx.Done():
		case <-tick.C:
		}
	}
	c.save()
}

func (c *Collector) update(change func(*ledger)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.ledger)
}

func (c *Collector) saveIfOverstated() {
	var overstated bool
	c.update(func(l *ledger) { overstated = l.overstated })
	if overstated {
		c.save()
	}
}

func (c *Collector) save() {
	if c.opts.Ledger == "" {
		return
	}
	c.update(func(l *ledger) {
		err := l.save(c.opts.Ledger)
		if err != nil && c.saveErr == nil {
			c.opts.Log.Warn("Image ages are kept in memory only, until the ledger can be written", "err", err)
		}
		c.saveErr = err
	})
}

// uses lists and records every use, as far as it can. Pods and pulls come before
// containers in time, since that is the direction in which a use moves, and after
// them in the result, where the first use of an image is the one reported.
func (c *Collector) uses(ctx context.Context) ([]Use, error) {
	var others []Use
	var othersErr error
	if c.opts.Uses != nil {
		others, othersErr = c.opts.Uses(ctx)
	}
	sandboxes, sandboxErr := c.runtime.SandboxUses(ctx)
	containers, containerErr := c.runtime.ContainerUses(ctx)
	uses := slices.Concat(sandboxes, containers, others)
	c.update(func(l *ledger) { l.use(uses, time.Now()) })
	return uses, cmp.Or(containerErr, sandboxErr, othersErr)
}
