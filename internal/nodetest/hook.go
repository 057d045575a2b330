package nodetest

import "sync/atomic"

// Hook is a function that a test may replace while the agent's goroutines call it. Nil is none.
type Hook[F any] struct{ f atomic.Pointer[F] }

// Set replaces the function.
func (h *Hook[F]) Set(f F) { h.f.Store(&f) }

func (h *Hook[F]) get() (f F) {
	if p := h.f.Load(); p != nil {
		return *p
	}
	return f
}
