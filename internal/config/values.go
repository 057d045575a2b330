package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Duration is written as in Go, with d for days and w for weeks as well.
type Duration struct{ time.Duration }

// MarshalText writes the form that the kubelet reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

var (
	durationPart  = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *([a-zA-Zµ]+) *`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "w": 168 * time.Hour, "week": 168 * time.Hour,
	}
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	rest, negative := strings.CutPrefix(string(text), "-")
	if rest == "0" {
		rest = "0s"
	}
	var total time.Duration
	for more := true; more; more = rest != "" {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return fmt.Errorf("%.40q is not a duration; write a number with a unit, such as 30s, 5m, 24h or 7d", text)
		}
		name := strings.ToLower(part[2])
		if len(name) > 2 && name != "µs" {
			name = strings.TrimSuffix(name, "s")
		}
		unit, ok := durationUnits[name]
		// A capital M may mean months, and reading it as minutes would delete images early.
		if !ok || part[2] == "M" {
			return fmt.Errorf("%.40q has the unknown unit %.20q; use s, m (minutes), h, d or w", text, part[2])
		}
		count, err := strconv.ParseFloat(part[1], 64)
		if err != nil || count*float64(unit)+float64(total) >= math.MaxInt64 {
			return fmt.Errorf("%.40q is too long; use less than 290 years", text)
		}
		total += time.Duration(math.Round(count * float64(unit)))
		rest = rest[len(part[0]):]
	}
	if negative {
		total = -total
	}
	d.Duration = total
	return nil
}

// Bytes is an amount of memory or disk, written as a Kubernetes quantity.
type Bytes int64

func (b Bytes) String() string { return resource.NewQuantity(int64(b), resource.BinarySI).String() }

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

var byteUnit = regexp.MustCompile(`(?i)^([-+\d.]+) *(?:([kmgtp])(?:(i)b?|b)|b)$`)

// UnmarshalText also takes units such as MiB, mi and GB.
func (b *Bytes) UnmarshalText(text []byte) error {
	written := string(text)
	if part := byteUnit.FindStringSubmatch(written); part != nil {
		unit := strings.ToUpper(part[2]) + strings.ToLower(part[3])
		if unit == "K" {
			unit = "k"
		}
		written = part[1] + unit
	}
	q, ok := parseQuantity(written)
	if !ok {
		return fmt.Errorf("%.40q is not a quantity; write one such as 512Mi or 2Gi", text)
	}
	if number, milli := strings.CutSuffix(written, "m"); milli {
		return fmt.Errorf("%q means thousandths of a byte; write %sMi", text, strings.TrimSpace(number))
	}
	*b = Bytes(q.Value())
	return nil
}

// quantityShape keeps out exponents so large that comparing them would not end.
var quantityShape = regexp.MustCompile(`^[-+]?(\d{1,20}(\.\d{0,20})?|\.\d{1,20}) ?([a-zA-Z]{0,2}|[eE][-+]?\d{1,2})$`)

func parseQuantity(text string) (resource.Quantity, bool) {
	if !quantityShape.MatchString(text) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(strings.ReplaceAll(text, " ", ""))
	return q, err == nil && math.Abs(q.AsApproximateFloat64()) < 1<<53
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "y", "on":
		return true, nil
	case "false", "f", "0", "no", "n", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not a boolean; write true or false", text)
}

var (
	wholeNumber = regexp.MustCompile(`^([-+]?\d+)(\.0{0,2})?$`)
	octalNumber = regexp.MustCompile(`^0+[1-7][0-7]+$`)
)

func parseInt(text string) (int64, error) {
	if octalNumber.MatchString(text) {
		return 0, fmt.Errorf("%.40s is octal in YAML; write it without the leading zero", text)
	}
	part := wholeNumber.FindStringSubmatch(text)
	if part == nil {
		return 0, fmt.Errorf("%.40q is not a whole number; write digits only", text)
	}
	n, err := strconv.ParseInt(part[1], 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%.40s is out of range; use at most %d", text, math.MaxInt32)
	}
	return n, nil
}
