// Package warm pulls listed images before any pod needs them.
package warm

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/imagegc"
)

// Pull fetches an image at the lowest priority. auth may be nil.
type Pull func(ctx context.Context, image string, auth *runtimeapi.AuthConfig) error

// Settings say what to keep warm.
type Settings struct {
	Generation uint64
	// Shared are those of Images that every pod on the node may run.
	Images, Shared []string
	// Passive changes nothing, and Release removes the private images that no pod has pulled.
	Passive, Release bool
	// BypassesGate is true if the kubelet is known not to use the gate.
	BypassesGate bool
	// KubeletPulled reports whether the kubelet is known to have pulled an image, and so guards it itself.
	// NeededWithoutLogin reports whether a pod uses it that could not pull it.
	KubeletPulled, NeededWithoutLogin func(imagegc.Image) bool
	// SecretFile is a Docker configuration file. It is read for each pull, and may be missing.
	SecretFile string
	// MaxPercent gives the disk usage at which pulls wait.
	MaxPercent func(imagegc.Disk) int
	// Hold, if set, is why nothing may be pulled now.
	Hold string
}

// State is how far an image has come.
type State string

// The states of an image.
const (
	Present State = "Present"
	Pulling State = "Pulling"
	Waiting State = "Waiting"
	Failed  State = "Failed"
)

// Status is the state of one listed image.
type Status struct {
	Image   string
	State   State
	Message string
}

// lookEvery is how soon a missing image or a full disk is noticed.
const lookEvery = 5 * time.Second

// Warmer pulls one image at a time, so that the disk is measured before each
// and pods keep most of the bandwidth.
type Warmer struct {
	Parts
	started time.Time
	record  record

	tries   map[string]*tries
	running *attempt

	mu     sync.Mutex
	status []Status
}

// Parts is what a Warmer works with.
type Parts struct {
	Store imagegc.Runtime
	Gate  Gate
	Pull  Pull
	// Record is the file that lists the private images. Inherits is true if an earlier agent may have pulled some without one.
	Record   string
	Inherits bool
	// Guarded is told after each look why a private image is open to all pods, or nil.
	Guarded func(Settings, error)
	Log     *slog.Logger
}

// New returns a Warmer that does nothing until Run.
func New(parts Parts) *Warmer {
	return &Warmer{Parts: parts, started: time.Now(), record: record{path: parts.Record}, tries: map[string]*tries{}}
}

// Run follows settings until ctx ends. The channel closes when they change.
func (w *Warmer) Run(ctx context.Context, settings func() (Settings, <-chan struct{})) {
	for {
		s, changed := settings()
		unguarded := w.guard(ctx, s)
		w.Guarded(s, unguarded)
		w.look(ctx, s)
		var later <-chan time.Time
		if len(s.Images) > 0 || len(w.record.list()) > 0 || unguarded != nil {
			later = time.After(lookEvery)
		}
		var done <-chan error
		if w.running != nil {
			done = w.running.done
		}
		select {
		case err := <-done:
			w.finish(err)
		case <-changed:
		case <-later:
		case <-ctx.Done():
			if done != nil {
				<-done
				w.running = nil
			}
			return
		}
	}
}

// Status returns the listed images in their order.
func (w *Warmer) Status() []Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.status)
}
