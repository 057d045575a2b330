package status

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// topologyGap and gather together keep a change under a second from the API,
// and a node under churn near one write a second.
const topologyGap = 700 * time.Millisecond

// Exporter keeps the node's NodeResourceTopology equal to the DesiredStatus's Topology,
// while the CRD is installed and no other exporter has the object.
type Exporter struct {
	crds, topologies dynamic.ResourceInterface
	watcher          *kube.NodeWatcher
	desired          *DesiredStatus
	log              *slog.Logger
	settings         atomic.Pointer[Settings]
	tally

	// The rest belongs to Run.
	crd, object *kube.Informer[*unstructured.Unstructured]
	stopObject  func()
	// answer is the last write's, until the watch has caught up with it.
	answer   *unstructured.Unstructured
	answered time.Time
	pacer    kube.Pacer
}

// NewExporter returns an Exporter for the watcher's Node. A DesiredStatus serves one Exporter.
func NewExporter(client dynamic.Interface, watcher *kube.NodeWatcher, desired *DesiredStatus, settings Settings, log *slog.Logger) *Exporter {
	e := &Exporter{
		crds:       client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}),
		topologies: client.Resource(schema.GroupVersionResource{Group: nrtGroup, Version: nrtVersion, Resource: nrtPlural}),
		watcher:    watcher, desired: desired, log: log,
	}
	e.Configure(settings)
	watcher.OnChange(func(*corev1.Node) { desired.topologyChanged.Fire() })
	return e
}

// Configure replaces the settings.
func (e *Exporter) Configure(settings Settings) {
	e.settings.Store(&settings)
	e.desired.topologyChanged.Fire()
}

// Run exports until ctx ends.
func (e *Exporter) Run(ctx context.Context) {
	trigger := e.desired.topologyChanged
	e.crd = kube.NewInformer(e.crds, nrtPlural+"."+nrtGroup, &unstructured.Unstructured{}, trigger.Fire)
	defer e.crd.Start(ctx)()
	defer e.unwatch()
	for notify.Sleep(ctx, gather) {
		before := e.Stats().Writes
		recheck := e.sync(ctx)
		if e.Stats().Writes > before {
			notify.Sleep(ctx, topologyGap)
		} else {
			trigger.Wait(ctx, recheck)
		}
	}
}

// sync makes the write that is due, and returns the time until it has more to do, or 0.
func (e *Exporter) sync(ctx context.Context) time.Duration {
	node, known := e.watcher.Get()
	if !known || !e.crd.Synced() {
		return 0
	}
	if crd, ok := e.crd.Get(nrtPlural + "." + nrtGroup); !ok || !servesNRT(crd) {
		e.unwatch()
		e.desired.noTopology.Store(true)
		e.say(false, "NoCRD", "The cluster does not serve NodeResourceTopology "+nrtVersion+".")
		return 0
	}
	settings := e.settings.Load()
	if e.object == nil {
		e.desired.noTopology.Store(false)
		// Installing the CRD starts every agent at once.
		notify.Sleep(ctx, settings.firstWait())
		e.object = kube.NewInformer(e.topologies, node.Name, &unstructured.Unstructured{}, e.desired.topologyChanged.Fire)
		e.stopObject = e.object.Start(ctx)
		return 0
	}
	if !e.object.Synced() {
		return 0
	}
	topology, off := e.desired.readTopology(), settings.Mode == config.Release || settings.NoTopology || settings.KubeletPins
	have, recheck := e.current(node.Name)
	writer := otherWriter(have)
	e.desired.noTopology.Store(writer != "" || off && have == nil)
	switch {
	case writer != "":
		e.say(false, "OtherWriter", writer+" writes this node's NodeResourceTopology. To hand it to Stowage, stop that writer and delete the object.")
	case off && have != nil:
		return e.write(ctx, "delete", func(ctx context.Context) (*unstructured.Unstructured, error) {
			version := have.GetResourceVersion()
			err := e.topologies.Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
			if apierrors.IsNotFound(err) {
				err = nil
			}
			return nil, err
		})
	case settings.KubeletPins:
		e.say(false, "KubeletPins", "The kubelet runs a static CPU or memory policy, so the agent does not know what is free.")
	case off:
		e.say(false, "SwitchedOff", "The settings or the mode switch the export off.")
	case topology != nil:
		return notify.Sooner(e.export(ctx, node, have, topology), recheck)
	}
	return recheck
}

func (e *Exporter) export(ctx context.Context, node *corev1.Node, have *unstructured.Unstructured, topology *duty.Topology) time.Duration {
	next, content, differs := nrtObject(node, have, bodyOf(topology))
	if !differs {
		e.say(true, reasonWritten, "The agent keeps this node's NodeResourceTopology.")
		return 0
	}
	return e.write(ctx, content, func(ctx context.Context) (*unstructured.Unstructured, error) {
		if have == nil {
			return e.topologies.Create(ctx, next, metav1.CreateOptions{FieldManager: fieldManager})
		}
		return e.topologies.Update(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager})
	})
}

func (e *Exporter) write(ctx context.Context, content string, request func(context.Context) (*unstructured.Unstructured, error)) time.Duration {
	if wait := e.pacer.Wait(content); wait > 0 {
		return wait
	}
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	answer, err := request(limited)
	e.pacer.Tried(content, err)
	e.count(err)
	switch {
	case err == nil:
		e.answer, e.answered = answer, time.Now()
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		e.desired.SetCondition(report.NewCondition(report.TopologyCondition, false, "Refused",
			"The API server refuses the NodeResourceTopology. The agent's log has its answer."))
		fallthrough
	case ctx.Err() == nil:
		e.log.Warn("cannot write the NodeResourceTopology; will try again", "error", err)
	}
	return 0
}

// current returns the object, or nil, and how long that view may be trusted
// without news. A new object that the watch does not show soon is taken as deleted.
func (e *Exporter) current(name string) (*unstructured.Unstructured, time.Duration) {
	watched, exists := e.object.Get(name)
	if e.answer != nil {
		if exists && kube.Behind(watched, e.answer) {
			return e.answer, 0
		}
		if left := 5*time.Second - time.Since(e.answered); !exists && left > 0 {
			return e.answer, left
		}
	}
	e.answer = nil
	return watched, 0
}

func (e *Exporter) unwatch() {
	if e.object != nil {
		e.stopObject()
		e.object, e.answer = nil, nil
	}
}

func (e *Exporter) say(holds bool, reason, message string) {
	e.settle()
	e.desired.SetCondition(report.NewCondition(report.TopologyCondition, holds, reason, message))
}
