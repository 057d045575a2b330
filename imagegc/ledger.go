package imagegc

import (
	"slices"
	"time"
)

// ledger knows how long each image has been seen to be unused. Its clock is the
// time spent watching; wall times are kept only to be shown.
type ledger struct {
	clock time.Duration
	// blind stops the clock from a pass that could not list every use until one that can.
	blind   bool
	entries map[string]*entry
	names   index
	// early holds uses of images that the next sync may bring, by reference.
	early map[string]time.Time
	// overstated is set while the stored copy gives some image a greater age
	// than it has. Such a copy must not outlive the process.
	overstated bool
}

type entry struct {
	keys     []string
	since    time.Duration // the clock at the last use or first sighting
	stored   time.Duration // the age in the stored copy
	lastUsed time.Time     // zero if never seen in use
	pulled   bool          // known to be from a registry, under the names in keys
}

func newLedger() *ledger {
	return &ledger{entries: map[string]*entry{}, names: newIndex(0), early: map[string]time.Time{}}
}

// sync makes the entries those of a complete listing.
func (l *ledger) sync(images []Image) {
	listed := make(map[string]bool, len(images))
	l.names = newIndex(len(images))
	for _, img := range images {
		listed[img.ID] = true
		l.names.add(img.ID, l.see(img).keys)
	}
	for id := range l.entries {
		if !listed[id] {
			l.forget(id)
		}
	}
	for ref, when := range l.early {
		l.useOne(ref, when, 0)
	}
	clear(l.early)
}

// see records that img exists. A new name means that someone has just pulled or
// tagged it, so it starts again.
func (l *ledger) see(img Image) *entry {
	keys := img.keys()
	e, ok := l.entries[img.ID]
	if !ok {
		e = &entry{}
		l.entries[img.ID] = e
	}
	if slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(e.keys, key) }) {
		l.limitAge(e, 0)
		e.pulled = false
	}
	e.keys = keys
	return e
}

func (l *ledger) use(uses []Use, now time.Time) {
	for _, use := range uses {
		if ago := max(use.Ago, 0); !l.useOne(use.Image, now.Add(-ago), ago) && ago == 0 {
			l.early[use.Image] = now
		}
	}
}

func (l *ledger) useOne(ref string, when time.Time, ago time.Duration) (found bool) {
	for _, id := range l.names.resolve(ref) {
		e, ok := l.entries[id]
		if !ok {
			continue
		}
		found = true
		l.limitAge(e, ago)
		if ago == 0 || when.After(e.lastUsed) {
			e.lastUsed = when
		}
	}
	return found
}

// present indexes the uses that have not ended by image ID, and by name for one that an image has gained since sync.
func (l *ledger) present(uses []Use) map[string]Use {
	first := make(map[string]Use, len(uses))
	for _, use := range slices.Backward(uses) {
		if use.Ago <= 0 {
			first[canonical(use.Image)] = use
			for _, id := range l.names.resolve(use.Image) {
				first[canonical(id)] = use
			}
		}
	}
	return first
}

func (l *ledger) limitAge(e *entry, age time.Duration) {
	e.since = max(e.since, l.clock-age)
	l.overstated = l.overstated || e.stored > age
}

// forget drops an image that is gone, so that a later copy does not inherit its age.
func (l *ledger) forget(id string) {
	if e, ok := l.entries[id]; ok {
		l.limitAge(e, 0)
		delete(l.entries, id)
	}
}

func (l *ledger) ages() map[string]time.Duration {
	ages := make(map[string]time.Duration, len(l.entries))
	for id, e := range l.entries {
		ages[id] = l.clock - e.since
	}
	return ages
}
