package status

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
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
	// Mode Release takes all but ReadyCondition off the Node, and still removes the taint. Every other mode publishes.
	Mode config.Mode
	// NoTopology removes the NodeResourceTopology, as Release does too.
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

// Publisher makes a Node match a DesiredStatus, but for the labels that pods need as they are.
// It writes nothing while they match.
type Publisher struct {
	watcher  *kube.NodeWatcher
	pods     Pods
	desired  *DesiredStatus
	log      *slog.Logger
	settings atomic.Pointer[Settings]
	tally
	kept        atomic.Pointer[[]report.KeptLabel]
	keptChanges notify.Signal

	// mu guards the rest, and is held during writes.
	mu      sync.Mutex
	stopped bool
	// reachable is when the API server was first seen, or last failed. The duties
	// cannot probe without it, so the time before counts against no feature.
	reachable time.Time
	// replaced has the last value of each label that a write has changed.
	replaced                map[string]string
	declarer                declarer
	statusPacer, taintPacer kube.Pacer
}

// NewPublisher returns a Publisher for the watcher's Node. The caller runs the
// watcher and keeps pods current. A DesiredStatus serves one Publisher.
func NewPublisher(watcher *kube.NodeWatcher, pods Pods, desired *DesiredStatus, settings Settings, log *slog.Logger) *Publisher {
	p := &Publisher{watcher: watcher, pods: pods, desired: desired, log: log, replaced: map[string]string{}}
	p.Configure(settings)
	watcher.OnChange(func(*corev1.Node) { desired.nodeChanged.Fire() })
	return p
}

// Configure replaces the settings.
func (p *Publisher) Configure(settings Settings) {
	p.settings.Store(&settings)
	p.desired.nodeChanged.Fire()
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	budget := rate.NewLimiter(rate.Every(flapGap), flapBurst)
	for delay := p.settings.Load().firstWait(); notify.Sleep(ctx, delay); delay = gather {
		before, podsChanged := p.Stats().Writes, p.pods.Changed()
		recheck := p.sync(ctx)
		if p.Stats().Writes > before {
			notify.Sleep(ctx, max(nodeGap, budget.Reserve().Delay()))
			continue
		}
		var due <-chan time.Time
		if recheck > 0 {
			due = time.After(recheck)
		}
		select {
		case <-ctx.Done():
		case <-p.desired.nodeChanged:
		case <-podsChanged:
		case <-due:
		}
	}
}

// PublishStop makes ReadyCondition unknown, since nothing expires it and no other agent may come.
// It is the last write. A released Node has no such condition, and gets none.
func (p *Publisher) PublishStop(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	node, ok := p.watcher.Get()
	if !ok || findCondition(node, report.ReadyCondition) == nil {
		return nil
	}
	stopped := report.Condition{Type: report.ReadyCondition, Status: corev1.ConditionUnknown, Reason: report.ReasonStopped, Message: "the agent has stopped, and no other has reported since"}
	if patch, needed := statusPatch(node, want{conditions: []report.Condition{stopped}}, nil, time.Now()); needed {
		_, err := p.write(ctx, patch, "status")
		return err
	}
	return nil
}

// spareLabels changes no label while the pods are unknown, and otherwise none that a pod needs.
func (p *Publisher) spareLabels(w want, node *corev1.Node) want {
	if !p.pods.Live() {
		if _, due := statusPatch(node, want{labels: w.labels}, nil, time.Time{}); due {
			w.labels, w.untaint, w.recheck = nil, false, notify.Sooner(w.recheck, nodeGap)
		}
		return w
	}
	kept := keepNeeded(w.labels, node, p.pods.List(), p.replaced)
	if !reflect.DeepEqual(kept, p.Kept()) {
		p.kept.Store(&kept)
		p.keptChanges.Notify()
	}
	return w
}

// PublishOnce makes one attempt at the writes that are due, in place of Run.
func (p *Publisher) PublishOnce(ctx context.Context) { p.sync(ctx) }

// sync makes the writes that are due, and returns the time until it has more to do, or 0.
func (p *Publisher) sync(ctx context.Context) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	node, ok := p.watcher.Get()
	if !ok || p.stopped {
		return 0
	}
	settings, now := p.settings.Load(), time.Now()
	if p.reachable.IsZero() {
		p.reachable = now
	}
	posted := p.desired.read()
	w := decide(posted, node, settings.WithdrawAfter, p.reachable, now)
	if settings.Mode == config.Release {
		if w = w.released(node); posted.withdrawn {
			w = w.withoutReady(node)
		}
	}
	w = p.spareLabels(w, node)
	declared, condition := p.declarer.plan(node, w.declared)
	if settings.Mode != config.Release {
		w.conditions = append(w.conditions, condition)
	}

	if patch, needed := statusPatch(node, w, declared, now); needed {
		content := fmt.Sprint(w.labels, w.conditions, w.removed)
		if wait := p.statusPacer.Wait(content); wait > 0 {
			return notify.Sooner(wait, w.recheck)
		}
		for key := range patch.Metadata.Labels {
			p.replaced[key] = node.Labels[key]
		}
		answer, err := p.write(ctx, patch, "status")
		if p.statusPacer.Tried(content, err); err != nil {
			if !apierrors.IsConflict(err) {
				p.reachable = time.Now()
			}
			return 0
		}
		node = answer
		if list := patch.Status.DeclaredFeatures; list != nil {
			p.declarer.wrote(*list, node)
		}
	}
	// The taint goes last, so that the scheduler sees the labels first.
	if patch, needed := taintPatch(node, settings.StartupTaint); needed && w.untaint {
		if wait := p.taintPacer.Wait(settings.StartupTaint); wait > 0 {
			return notify.Sooner(wait, w.recheck)
		}
		_, err := p.write(ctx, patch)
		p.taintPacer.Tried(settings.StartupTaint, err)
		return 0
	}
	p.settle()
	return w.recheck
}

func (p *Publisher) write(ctx context.Context, patch nodePatch, subresource ...string) (*corev1.Node, error) {
	data, err := json.Marshal(patch)
	var answer *corev1.Node
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		answer, err = p.watcher.Patch(limited, data, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	}
	if p.count(err); err != nil && ctx.Err() == nil {
		p.log.Warn("cannot update the Node; will try again", "error", err)
	}
	return answer, err
}
