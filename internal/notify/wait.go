package notify

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Trigger wakes one loop. Firing never blocks, and what is fired meanwhile counts once.
type Trigger chan struct{}

// NewTrigger returns a Trigger that has not fired.
func NewTrigger() Trigger { return make(Trigger, 1) }

// Fire ends the current or the next Wait.
func (t Trigger) Fire() {
	select {
	case t <- struct{}{}:
	default:
	}
}

// Wait waits until it fires, or for limit if that is positive, and reports whether ctx is still live.
func (t Trigger) Wait(ctx context.Context, limit time.Duration) bool {
	var timeout <-chan time.Time
	if limit > 0 {
		timeout = time.After(limit)
	}
	select {
	case <-ctx.Done():
	case <-t:
	case <-timeout:
	}
	return ctx.Err() == nil
}

// Jitter returns a random duration below limit.
func Jitter(limit time.Duration) time.Duration {
	if limit <= 0 {
		return 0
	}
	return rand.N(limit) //nolint:gosec // It spreads load and guards no secret.
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Backoff returns delays that double from first up to longest.
func Backoff(first, longest time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}
}

// Sooner returns the shorter of two waits, where 0 is for ever.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
