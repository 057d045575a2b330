package nodestatus

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/mirror"
	"stowage.dev/stowage/internal/notify"
)

const (
	fieldManager = "stowage"
	writeTimeout = 30 * time.Second
	// gather lets statements that are made together go in one write.
	gather = 100 * time.Millisecond
	// Many clients watch every Node, so writes are nodeGap apart, and flapGap
	// once a flapping duty has used up flapBurst.
	nodeGap   = time.Second
	flapGap   = 10 * time.Second
	flapBurst = 30
)

// Settings are the Publisher's part of the configuration.
type Settings struct {
	// WithdrawAfter is how long a failing feature keeps its label.
	WithdrawAfter time.Duration
	// StartupTaint is the key of the taint to remove once ready, or empty.
	StartupTaint string
	// StartJitter bounds the random wait before the first write.
	StartJitter time.Duration
	// Silent takes all but ReadyCondition off the Node. The taint is still removed.
	Silent bool
	// NoTopology removes the NodeResourceTopology, as Silent does too.
	NoTopology bool
	// KubeletPins removes it too, since it would show as free what the kubelet has granted.
	KubeletPins bool
}

// firstWait has a fixed part that lets the duties report first, which saves a write.
func (s *Settings) firstWait() time.Duration {
	return s.StartJitter/5 + notify.Jitter(s.StartJitter*4/5)
}

// DefaultSettings returns the settings of a file that names none.
func DefaultSettings() Settings {
	return Settings{
		WithdrawAfter: 5 * time.Minute,
		StartupTaint:  "startup-taint.cluster-autoscaler.kubernetes.io/stowage",
		StartJitter:   5 * time.Second,
	}
}

// Publisher makes a Node match a Board. It writes nothing while they match, and
// nothing when it stops.
type Publisher struct {
	watcher  *Watcher
	board    *Board
	log      *slog.Logger
	settings atomic.Pointer[Settings]
	tally

	// The rest belongs to Run.
	// reachable is when the API server was first seen, or last failed. The duties
	// cannot probe without it, so the time before counts against no feature.
	reachable               time.Time
	answer                  *corev1.Node
	declarer                declarer
	statusPacer, taintPacer mirror.Pacer
}

// NewPublisher returns a Publisher for the watcher's Node. The caller runs the
// watcher. A Board serves one Publisher.
func NewPublisher(watcher *Watcher, board *Board, settings Settings, log *slog.Logger) *Publisher {
	p := &Publisher{watcher: watcher, board: board, log: log}
	p.Configure(settings)
	watcher.OnChange(func(*corev1.Node) { board.nodeChanged.Ring() })
	return p
}

// Configure replaces the settings.
func (p *Publisher) Configure(settings Settings) {
	p.settings.Store(&settings)
	p.board.nodeChanged.Ring()
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	budget := rate.NewLimiter(rate.Every(flapGap), flapBurst)
	for delay := p.settings.Load().firstWait(); notify.Sleep(ctx, delay); delay = gather {
		before := p.Stats().Writes
		recheck := p.sync(ctx)
		if p.Stats().Writes > before {
			notify.Sleep(ctx, max(nodeGap, budget.Reserve().Delay()))
		} else {
			p.board.nodeChanged.Wait(ctx, recheck)
		}
	}
}

// PublishOnce makes one attempt at the writes that are due, in place of Run.
func (p *Publisher) PublishOnce(ctx context.Context) { p.sync(ctx) }

// sync makes the writes that are due, and returns the time until it has more to do, or 0.
func (p *Publisher) sync(ctx context.Context) time.Duration {
	node, ok := p.watcher.Get()
	if !ok {
		return 0
	}
	if p.answer != nil && mirror.Behind(node, p.answer) {
		node = p.answer
	}
	settings, now := p.settings.Load(), time.Now()
	if p.reachable.IsZero() {
		p.reachable = now
	}
	posted := p.board.read()
	w := decide(posted, node, settings.WithdrawAfter, p.reachable, now)
	if settings.Silent {
		if w = w.silenced(node); posted.withdrawn {
			w = w.withoutReady(node)
		}
	}
	declared, condition := p.declarer.plan(node, w.declared)
	if !settings.Silent {
		w.conditions = append(w.conditions, condition)
	}

	if patch, needed := statusPatch(node, w, declared, now); needed {
		content := fmt.Sprint(w.labels, w.conditions, w.removed)
		if wait := p.statusPacer.Wait(content); wait > 0 {
			return sooner(wait, w.recheck)
		}
		err := p.write(ctx, patch, "status")
		if p.statusPacer.Tried(content, err); err != nil {
			if !apierrors.IsConflict(err) {
				p.reachable = time.Now()
			}
			return 0
		}
		node = p.answer
		if list := patch.Status.DeclaredFeatures; list != nil {
			p.declarer.wrote(*list, node)
		}
	}
	// The taint goes last, so that the scheduler sees the labels first.
	if patch, needed := taintPatch(node, settings.StartupTaint); needed && w.untaint {
		if wait := p.taintPacer.Wait(settings.StartupTaint); wait > 0 {
			return sooner(wait, w.recheck)
		}
		p.taintPacer.Tried(settings.StartupTaint, p.write(ctx, patch))
		return 0
	}
	p.settle()
	return w.recheck
}

func (p *Publisher) write(ctx context.Context, patch nodePatch, subresource ...string) error {
	data, err := json.Marshal(patch)
	var answer *corev1.Node
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		answer, err = p.watcher.nodes.Patch(limited, p.watcher.name, types.StrategicMergePatchType, data,
			metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	}
	if p.count(err); err == nil {
		p.answer = answer
	} else if ctx.Err() == nil {
		p.log.Warn("cannot update the Node; will try again", "error", err)
	}
	return err
}
