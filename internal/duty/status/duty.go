package status

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runc/libcontainer/intelrdt"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const (
	// releasePoll is how often a release is looked at, since not every duty signals what it has left.
	releasePoll = 100 * time.Millisecond
	// lastWordTimeout is brief, since the next agent waits for a stopping one.
	lastWordTimeout = 5 * time.Second
)

// Deps is what the duty works with.
type Deps struct {
	Settings *settings.Store
	// Duties has the status that goes on the Node.
	Duties  *duty.Supervisor
	Node    *kube.NodeWatcher
	Pods    Pods
	Custom  dynamic.Interface
	Events  *kube.EventRecorder
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Duty publishes the other duties' status on the Node and in its NodeResourceTopology.
type Duty struct {
	duty.Latest
	Deps
	desired   *DesiredStatus
	publisher *Publisher
	exporter  *Exporter
	// copying keeps an older summary from overwriting a newer one.
	copying sync.Mutex
}

// New returns a duty that does nothing until Run.
func New(deps Deps) *Duty {
	d := &Duty{Deps: deps, desired: NewDesiredStatus()}
	initial := settingsOf(d.Settings.Get())
	d.publisher = NewPublisher(d.Node, d.Pods, d.desired, initial, d.Log)
	d.exporter = NewExporter(d.Custom, d.Node, d.desired, initial, d.Log)
	d.registerMetrics()
	d.SetHealth(duty.Healthy)
	return d
}

func settingsOf(s *settings.Snapshot) Settings {
	file := s.Config.Status
	result := Settings{
		WithdrawAfter: file.FeatureWithdrawalDelay.Duration,
		StartupTaint:  file.StartupTaintKey,
		StartJitter:   file.StatusStartJitter.Duration,
		NoTopology:    !file.PublishNodeResourceTopology,
		KubeletPins:   s.KubeletPinsCPUs() || s.KubeletPinsMemory(),
	}
	if !file.Enabled || s.Mode == config.Release {
		result.Mode = config.Release
	}
	return result
}

// Name implements duty.Duty.
func (*Duty) Name() string { return string(config.DutyStatus) }

// Run implements duty.Duty.
func (d *Duty) Run(ctx context.Context) error {
	return duty.Together(ctx, duty.Endless(d.publisher.Run), duty.Endless(d.exporter.Run), duty.Endless(d.warnDependents),
		duty.OnChange(d.Duties.Changed, d.copySummary), duty.Endless(d.followSettings))
}

func (d *Duty) copySummary() {
	d.copying.Lock()
	defer d.copying.Unlock()
	d.desired.Set(d.Duties.Summary())
}

func (d *Duty) followSettings(ctx context.Context) {
	for ctx.Err() == nil {
		next, s := d.Settings.Next(), d.Settings.Get()
		d.desired.SetMachine(s.Machine, intelrdt.IsCATEnabled())
		d.publisher.Configure(settingsOf(s))
		d.exporter.Configure(settingsOf(s))
		if s.Mode != config.Release {
			d.desired.Withdraw(false)
		}
		d.Update(func(status *duty.Status) { status.Generation = s.Generation })
		// StowageReady goes last, since until then it says what is left.
		for withdraws := s.Mode == config.Release; withdraws && d.Settings.Get() == s && notify.Sleep(ctx, releasePoll); {
			if others := d.Duties.Summary(d.Name()); others.Generation == s.Generation && others.Undone() && d.desired.NoTopology() {
				d.desired.Withdraw(true)
				withdraws = false
			}
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
}

// Status implements duty.Duty.
func (d *Duty) Status() duty.Status {
	status := d.Latest.Status()
	if d.Settings.Get().Mode != config.Release {
		return status
	}
	if !d.desired.NoTopology() {
		status.LeftInCluster = []string{"the NodeResourceTopology is not removed"}
	}
	kept := d.publisher.Kept()
	if node, seen := d.Node.Get(); !seen || Marked(node, kept) {
		status.LeftInCluster = append(status.LeftInCluster, "the Node has Stowage's labels or conditions")
	} else if len(kept) > 0 {
		status.Notes = []string{keptLabelsNote(node.Name, kept)}
	}
	return status
}

// keptLabelsNote has the command first, since a long message is cut at its end.
func keptLabelsNote(node string, kept []report.KeptLabel) string {
	command, causes := "kubectl label node "+node, make([]string, len(kept))
	for i, label := range kept {
		command += " " + label.Key + "-"
		causes[i] = label.Describe(3)
	}
	return "once the pods that need its labels have ended, run `" + command + "`: " + strings.Join(causes, "; ")
}

// Report implements duty.Duty.
func (d *Duty) Report(status *report.Status) {
	d.copySummary()
	status.Published = report.Published{
		Features: d.desired.Findings(), Conditions: d.desired.Conditions(), KeptLabels: d.publisher.Kept(),
		Node: d.publisher.Stats(), Topology: d.exporter.Stats(),
	}
}

// warnDependents gives each pod one Event for each outdated label that it needs.
func (d *Duty) warnDependents(ctx context.Context) {
	type need struct {
		key string
		pod report.Dependent
	}
	for warned := map[need]bool{}; ctx.Err() == nil; {
		changed, needs := d.publisher.KeptChanged(), map[need]bool{}
		for _, label := range d.publisher.Kept() {
			for _, pod := range label.Pods {
				if needs[need{label.Key, pod}] = true; !warned[need{label.Key, pod}] {
					d.Events.Pod(pod.Namespace, pod.Name, pod.UID, corev1.EventTypeWarning, "NodeLabelOutdated", fmt.Sprintf(
						"On node %s %s, only so that a restarted kubelet does not kill the pods that select by it. Move this pod if it needs what the label says.",
						d.Node.Name(), label.State()))
				}
			}
		}
		warned = needs
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// PublishStop says on the Node that the agent has stopped. Nothing is written there afterwards.
func (d *Duty) PublishStop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWordTimeout)
	defer cancel()
	if err := d.publisher.PublishStop(ctx); err != nil {
		d.Log.Warn("Could not say on the Node that the agent has stopped", "err", err)
	}
}

// PublishRefusal has the condition tell why an agent without any good settings exits.
func PublishRefusal(ctx context.Context, node *kube.NodeWatcher, pods Pods, summary duty.Status, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, 2*lastWordTimeout)
	defer cancel()
	desired := NewDesiredStatus()
	desired.Set(summary)
	NewPublisher(node, pods, desired, DefaultSettings(), log).PublishOnce(ctx)
}
