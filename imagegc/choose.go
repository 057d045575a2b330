package imagegc

import (
	"cmp"
	"slices"
	"time"
)

// State is all that the choice depends on.
type State struct {
	Images []Image
	Uses   []Use
	// Ages holds, by image ID, how long each image has been unused.
	// An image without an age counts as new, and stays.
	Ages map[string]time.Duration
	Disk Disk
	// Resolved is the result of Resolve. It may be nil.
	Resolved map[string][]string
}

// Decision is what happens to one image.
type Decision struct {
	Image Image
	Age   time.Duration
	// Remove is whether the image should go now.
	Remove bool
	Reason Reason
	// Detail names the user or the keep-list entry behind Reason, if there is one.
	Detail string
}

// Choose decides for every image, least recently used first. It does no I/O.
// Removals for DiskUsage assume that an image frees its whole size.
func Choose(p Policy, s State) ([]Decision, error) {
	r, err := p.compile()
	if err != nil {
		return nil, err
	}
	r.resolved = s.Resolved
	decisions := r.classify(s)
	r.estimateSpace(decisions, s.Disk)
	return decisions, nil
}

// classify decides all that does not depend on the disk.
func (r rules) classify(s State) []Decision {
	names := newIndex(len(s.Images))
	keys := make([][]string, len(s.Images))
	for i, img := range s.Images {
		keys[i] = img.keys()
		names.add(img.ID, keys[i])
	}
	used := make(map[string]Use, len(s.Uses))
	for _, use := range s.Uses {
		for _, id := range names.resolve(use.Image) {
			if first, ok := used[id]; !ok || use.Ago < first.Ago {
				used[id] = use
			}
		}
	}
	decisions := make([]Decision, len(s.Images))
	for i, img := range s.Images {
		age, known := s.Ages[img.ID]
		if use, ok := used[img.ID]; ok {
			if use.Ago <= 0 {
				decisions[i] = inUse(img, use)
				continue
			}
			age = min(age, use.Ago)
		}
		decisions[i] = r.judge(img, keys[i], age, known)
	}
	slices.SortFunc(decisions, func(a, b Decision) int {
		if a.Age != b.Age {
			return cmp.Compare(b.Age, a.Age)
		}
		return cmp.Or(cmp.Compare(b.Image.Size, a.Image.Size), cmp.Compare(a.Image.ID, b.Image.ID))
	})
	return decisions
}

func inUse(img Image, use Use) Decision {
	d := Decision{Image: img, Reason: use.Reason, Detail: use.By}
	// Whatever reason the caller gave, a use must not read as leave to remove.
	if d.Reason == "" || d.removable() {
		d.Reason = Container
	}
	return d
}

// judge decides for an image that nothing uses.
func (r rules) judge(img Image, keys []string, age time.Duration, known bool) Decision {
	d := Decision{Image: img, Age: age}
	pat, listed := r.listed(img, keys)
	switch {
	case img.Pinned:
		d.Reason = Pinned
	case listed:
		d.Reason, d.Detail = pat.reason, pat.text
	case !r.RemoveImported && img.looksImported():
		d.Reason = Imported
	case !known || age < r.MinAge:
		d.Reason = MinimumAge
	case r.MaxAge > 0 && age >= r.MaxAge:
		d.Reason, d.Remove = MaximumAge, true
	default:
		d.Reason = Unused
	}
	return d
}

func (r rules) listed(img Image, keys []string) (pattern, bool) {
	for _, pat := range r.keep {
		if r.matches(pat, img, keys) {
			return pat, true
		}
	}
	return pattern{}, false
}

func (d Decision) removable() bool {
	return d.Reason == Unused || d.Reason == MaximumAge || d.Reason == DiskUsage
}

// estimateSpace marks as many more images as their sizes say are needed.
func (r rules) estimateSpace(decisions []Decision, disk Disk) {
	if !r.aboveHigh(disk) {
		return
	}
	for i := range decisions {
		d := &decisions[i]
		if d.Reason == Unused && r.aboveLow(disk) {
			d.Reason, d.Remove = DiskUsage, true
		}
		if d.Remove {
			disk.Available += min(d.Image.Size, disk.Capacity-disk.Available)
		}
	}
}
