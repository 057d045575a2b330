package images

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/config"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// world is a runtime, a gate and an API server in memory. An image's ID is "id-" and its
// short name. A pull takes a minute and a removal a second.
type world struct {
	t       *testing.T
	duty    *Duty
	metrics *prometheus.Registry
	changes notify.Signal

	mu             sync.Mutex
	snapshot       Snapshot
	kubeletUnknown bool
	images         map[string]imagegc.Image
	used           uint64
	removeErr      error
	pods           []*corev1.Pod
	apiDown        bool
	podChanges     notify.Signal
	node           corev1.Node
	gate           gateapi.Status
	gateErr        error
	keep           gateapi.Keep
	pulls          []string
	events         []string
}

const registry = "registry.example/"

// scenario starts a duty without a gate, on a node that has the named images.
func scenario(t *testing.T, fields, names string, run func(*testing.T, *world)) {
	t.Helper()
	scenarioWithLedger(t, "", fields, names, run)
}

func scenarioWithLedger(t *testing.T, ledger, fields, names string, run func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, metrics: prometheus.NewRegistry(),
			images: map[string]imagegc.Image{}, gateErr: gateapi.ErrNoGate,
		}
		for name := range strings.FieldsSeq(names) {
			w.add(registry + name)
		}
		w.configure(fields)
		w.duty = New(Deps{
			PodsChanged: w.podChanges.Changed,
			Store:       w, Gate: w, Ledger: ledger, WarmRecord: filepath.Join(t.TempDir(), "warm.json"), Metrics: w.metrics, Log: slog.New(slog.DiscardHandler),
			Snapshot: func() (s Snapshot, changed <-chan struct{}) {
				w.do(func() { s, changed = w.snapshot, w.changes.Changed() })
				return s, changed
			},
			Pods: func() (pods []*corev1.Pod, live bool) {
				w.do(func() { pods, live = w.pods, !w.apiDown })
				return pods, live
			},
			Node: func() (node *corev1.Node, _ bool) {
				w.do(func() { node = w.node.DeepCopy() })
				return node, true
			},
			Event: func(_, reason, _ string) { w.do(func() { w.events = append(w.events, reason) }) },
		})
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { _ = w.duty.Run(t.Context()) })
		synctest.Wait()
		run(t, w)
	})
}

func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) configure(fields string) {
	w.t.Helper()
	file, err := config.Parse("test", []byte("apiVersion: stowage.dev/v1alpha1\nkind: StowageConfiguration\n"+fields))
	if err != nil {
		w.t.Fatal(err)
	}
	settings, err := file.Resolve(nil)
	if err != nil {
		w.t.Fatal(err)
	}
	w.do(func() {
		w.snapshot = Snapshot{Settings: settings, Kubelet: kubelet.Defaults(), KubeletUnknown: w.kubeletUnknown}
		w.changes.Notify()
	})
}

func idOf(ref string) string {
	if strings.HasPrefix(ref, "id-") {
		return ref
	}
	return "id-" + strings.TrimPrefix(ref, registry)
}

func (w *world) add(ref string) {
	w.images[idOf(ref)] = imagegc.Image{
		ID: idOf(ref), Size: 7, Tags: []string{ref + ":latest"}, Digests: []string{fmt.Sprintf("%s@sha256:%x", ref, sha256.Sum256([]byte(ref)))},
	}
}

// after waits, and then compares what get returns.
func (w *world) after(wait time.Duration, get func() string, want string) {
	w.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	var got string
	if w.do(func() { got = get() }); got != want {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

func shortNames(ids []string) string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(slices.Values(ids)), " "), "id-", "")
}

func (w *world) present() string { return shortNames(slices.Collect(maps.Keys(w.images))) }
func (w *world) pinned() string  { return shortNames(w.keep.IDs) }
func (w *world) pulled() string  { return strings.Join(w.pulls, " ") }
func (w *world) told() string {
	return strings.Join(append([]string{w.duty.Latest.Status().Features[report.ImageAgeing].Reason}, w.events...), " ")
}

func (w *world) Images(context.Context) (images []imagegc.Image, _ error) {
	w.do(func() { images = slices.Collect(maps.Values(w.images)) })
	return images, nil
}

func (w *world) Image(_ context.Context, ref string) (img imagegc.Image, ok bool, _ error) {
	w.do(func() { img, ok = w.images[idOf(ref)] })
	return img, ok, nil
}

func (w *world) ContainerUses(context.Context) ([]imagegc.Use, error) { return nil, nil }
func (w *world) SandboxUses(context.Context) ([]imagegc.Use, error)   { return nil, nil }

func (w *world) Disk(context.Context) (disk imagegc.Disk, _ error) {
	w.do(func() { disk = imagegc.Disk{Capacity: 100, Available: 100 - w.used} })
	return disk, nil
}

func (w *world) Remove(ctx context.Context, id string) (err error) {
	w.do(func() {
		if err = w.removeErr; err == nil {
			delete(w.images, id)
		}
	})
	pause(ctx, time.Second, nil, nil)
	return err
}

func (w *world) fetch(ctx context.Context, via, ref string) (string, error) {
	w.do(func() { w.pulls = append(w.pulls, via) })
	if pause(ctx, time.Minute, nil, nil); ctx.Err() == nil {
		w.do(func() { w.add(ref) })
	}
	return idOf(ref), ctx.Err()
}

func (w *world) Pull(ctx context.Context, ref string, _ *runtimeapi.AuthConfig) (string, error) {
	return w.fetch(ctx, "runtime", ref)
}

func (w *world) PrePull(ctx context.Context, req *runtimeapi.PullImageRequest) (string, error) {
	if _, err := w.Status(ctx); err != nil {
		return "", err
	}
	return w.fetch(ctx, "gate", req.GetImage().GetImage())
}

func (w *world) Status(ctx context.Context) (gateapi.Status, error) {
	status, err := w.StatusWithAsked(ctx)
	status.Asked = nil
	return status, err
}

func (w *world) StatusWithAsked(context.Context) (status gateapi.Status, err error) {
	w.do(func() { status, err = w.gate, w.gateErr })
	return status, err
}

func (w *world) Keep(_ context.Context, keep gateapi.Keep) (err error) {
	w.do(func() {
		if err = w.gateErr; err == nil {
			w.keep = keep
		}
	})
	return err
}

func (w *world) Hide(context.Context, gateapi.Hide) error { return errors.ErrUnsupported }

func podOf(name string) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: registry + name}}}}
	pod.Namespace, pod.Name = "default", name
	return pod
}
