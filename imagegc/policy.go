package imagegc

import (
	"errors"
	"fmt"
	"time"

	"github.com/distribution/reference"
)

// Policy says which images go. The zero Policy removes nothing.
type Policy struct {
	// MaxAge is how long an image may stay unused. Zero means for ever.
	MaxAge time.Duration
	// MinAge protects an image for this long after its last use or first sighting.
	MinAge time.Duration
	// At HighPercent of disk usage, images go until usage is down to LowPercent.
	// A HighPercent of 0 or 100 turns that off.
	HighPercent, LowPercent int
	// Keep lists references, image IDs and patterns that are never removed.
	// A name without a tag keeps every version.
	// In a pattern, * stands for any text, slashes included, and ? for one character.
	Keep []string
	// Warm lists references that are never removed, and that the caller pulls when missing.
	Warm []string
	// RemoveImported lets images go that look imported, although no pull can bring them back.
	RemoveImported bool
	// DryRun makes a Collector report its decisions and remove nothing.
	DryRun bool
}

// Validate returns every mistake in p.
func (p Policy) Validate() error {
	_, err := p.compile()
	return err
}

// rules is a valid Policy, ready for matching.
type rules struct {
	Policy
	keep []pattern
	// resolved is State.Resolved.
	resolved map[string][]string
}

func (p Policy) compile() (rules, error) {
	var errs []error
	if p.MinAge < 0 || p.MaxAge < 0 {
		errs = append(errs, errors.New("an age is negative; use 0 or more"))
	}
	if p.MaxAge > 0 && p.MaxAge <= p.MinAge {
		errs = append(errs, fmt.Errorf("the maximum age %s must exceed the minimum age %s", p.MaxAge, p.MinAge))
	}
	unset := p.HighPercent == 0 && p.LowPercent == 0
	if !unset && (p.LowPercent < 0 || p.LowPercent >= p.HighPercent || p.HighPercent > 100) {
		errs = append(errs, fmt.Errorf("the thresholds are low %d and high %d: they need 0 <= low < high <= 100", p.LowPercent, p.HighPercent))
	}
	r := rules{Policy: p}
	for _, text := range p.Keep {
		pat, err := parsePattern(text, KeepList)
		errs = append(errs, err)
		r.keep = append(r.keep, pat)
	}
	for _, text := range p.Warm {
		if _, err := reference.ParseDockerRef(text); err != nil || isID(text) {
			errs = append(errs, fmt.Errorf("%q cannot be pulled; name one image, such as nginx:1.27, without wildcards", text))
			continue
		}
		pat, err := parsePattern(text, KeepWarm)
		errs = append(errs, err)
		r.keep = append(r.keep, pat)
	}
	return r, errors.Join(errs...)
}

func (p Policy) aboveHigh(d Disk) bool {
	return p.HighPercent > 0 && p.HighPercent < 100 && d.UsedPercent() >= p.HighPercent
}

func (p Policy) aboveLow(d Disk) bool { return d.UsedPercent() > p.LowPercent }
