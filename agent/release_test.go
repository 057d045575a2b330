package agent

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/release"
	"stowage.dev/stowage/internal/settings"
)

func (b *bed) release(limit time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(b.t.Context(), limit)
	defer cancel()
	opts := b.opts
	opts.NodeName, opts.Kubeconfig, opts.ConfigFile = "", "", ""
	notes, err := Release(ctx, opts)
	return strings.Join(notes, "\n"), err
}

func TestReleaseNeedsNoAgentOrAPIServerAndHoldsForOnePod(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.opts.pod.Name = "first"
	b.write(filepath.Join(b.opts.RunDir, "agent.lock"), "first")
	first := b.mustStart(reserving)
	first.await("NoNRI", "2-7")
	first.stop()
	if _, err := os.Stat(filepath.Join(b.opts.StateDir, "last-good.json")); b.fence() != "2-7" || err != nil {
		t.Fatalf("stopping has undone something; the fence is %s", b.fence())
	}
	b.write(filepath.Join(b.opts.StateDir, "images.json"), "{}")

	notes, err := b.release(time.Minute)
	if err != nil || b.fence() != "0-7" || !strings.Contains(notes, "the API server was not reached") {
		t.Fatalf("the fence is %s: %v\n%s", b.fence(), err, notes)
	}
	if left, _ := os.ReadDir(b.opts.StateDir); len(left) != 1 || left[0].Name() != "released" {
		t.Errorf("the state folder holds %v", left)
	}

	for _, file := range []string{reserving, "no: settings"} {
		again := b.mustStart(file)
		again.await("Released", "0-7")
		again.stop()
	}
	b.opts.pod.Name = "second"
	b.mustStart(reserving).await("NoNRI", "2-7")
}

func TestReleaseSaysWhatHoldsItUp(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	lock, err := lockHost(t.Context(), b.opts.RunDir, always, b.opts.Logger)
	b.must(err)
	if _, err := b.release(releasePoll); err == nil || !strings.Contains(err.Error(), "does not answer; kill it") {
		t.Errorf("beside a hung agent: %v", err)
	}
	b.must(lock.Close())
	b.must(os.Remove(b.opts.RuntimeSocket))
	if _, err := b.release(5 * releasePoll); err == nil || !strings.Contains(err.Error(), "not fully released") {
		t.Errorf("without a runtime: %v", err)
	}
}

// askOwnPod gives the bed's API server the agent's pod, with the cluster's order on it.
func (b *bed) askOwnPod() {
	b.opts.pod = types.NamespacedName{Namespace: "stowage", Name: "agent"}
	b.AddPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "stowage", Name: "agent", Annotations: map[string]string{release.Annotation: "true"}}})
}

func TestUninstallWidensOnlyWhereStowageHasEnforced(t *testing.T) {
	t.Parallel()
	for before, want := range map[string]string{reserving: "0-7", reserving + "mode: observe\n": "2-7"} {
		b := newBed(t)
		b.setFence("2-7") // in observe mode, another tool's
		first := b.mustStart(before)
		first.await(map[string]string{"0-7": "NoNRI", "2-7": "Observing"}[want], "2-7")
		first.stop()
		b.askOwnPod()
		b.mustStart(before).await("Released", want)
		b.awaitPodCondition("agent", release.Condition, "Released")
	}
}

func TestOrderOutlastsItsPodInTheCache(t *testing.T) {
	if newBed(t).unstarted(reserving).releaseOrder(settings.ClusterOrder) != settings.ClusterOrder {
		t.Error("an agent that is about to stop would take the node again")
	}
}

func TestReleasedNodeStaysReadyUnderNewSettings(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.askOwnPod()
	a := b.mustStart(reserving)
	a.await("Released", "")
	was := a.agent.settings.Get().Generation
	b.allocatable("5")
	for done := false; !done; runtime.Gosched() {
		summary := a.agent.duties.Summary()
		if !summary.Health.Ready {
			t.Fatalf("%+v", summary.Health)
		}
		done = summary.Generation > was && len(summary.Left) == 0
	}
}
