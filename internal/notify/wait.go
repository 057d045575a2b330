package notify

import (
	"context"
	"math/rand/v2"
	"time"
)

// Bell wakes one loop. Ringing never blocks, and rings coalesce.
type Bell chan struct{}

// NewBell returns a silent Bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring ends the current or the next Wait.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Wait waits for a ring, or for limit if that is positive, and reports whether ctx is still live.
func (b Bell) Wait(ctx context.Context, limit time.Duration) bool {
	var timeout <-chan time.Time
	if limit > 0 {
		timeout = time.After(limit)
	}
	select {
	case <-ctx.Done():
	case <-b:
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
