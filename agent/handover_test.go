package agent

import (
	"bytes"
	"cmp"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/nodetest/nritest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// replacedAgent returns an agent that has been told to stop, and waits for the pod "new".
func (b *bed) replacedAgent(nri *nritest.Runtime) *running {
	b.EditNode(func(node *corev1.Node) { node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("9") })
	podOf := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: "stowage", Name: name, UID: types.UID(name), Labels: map[string]string{"app.kubernetes.io/instance": "stowage"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", UID: "set", Controller: new(true)}},
		}}
	}
	deleted := podOf("old")
	deleted.DeletionTimestamp, deleted.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(120))
	b.AddPod(deleted)
	b.AddPod(podOf("new"))
	b.opts.pod = types.NamespacedName{Namespace: "stowage", Name: "old"}
	old := b.mustStart(reserving)
	old.await("Ready", "2-7")
	nri.AwaitPlugin()

	go old.stop()
	b.eventually(func() error {
		return unless(len(b.APIPod("old").Labels) == 0, "the old agent has not left its DaemonSet")
	})
	b.opts.pod.Name = "new"
	return old
}

func TestAReplacedAgentStaysWhileItsSuccessorCouldNotConnect(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	old := b.replacedAgent(b.StartNRI())
	b.AddPod(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "slow", UID: "slow", DeletionTimestamp: &metav1.Time{Time: time.Now().Add(time.Hour)}},
		Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
	})
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	b.must(err)
	t.Cleanup(func() { b.must(log.Close()) })
	b.opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	next, _ := b.launch(reserving)
	var said []byte
	b.eventually(func() error {
		said, err = os.ReadFile(log.Name())
		return cmp.Or(err, unless(bytes.Contains(said, []byte("Another agent runs")), "it has logged %s", said))
	})
	if !bytes.Contains(said, []byte("ready=false")) {
		t.Fatalf("the successor asks for the node: %s", said)
	}
	db := old.mustRun("db", workload.Guaranteed, 2000)
	if have := b.holds(db); !strings.HasPrefix(have, "CPUs 2-3,") {
		t.Errorf("at the first instruction: %s", have)
	}

	b.must(next.agent.api.PatchPodStatus(t.Context(), "default", "slow", []byte(`{"status":{"containerStatuses":null}}`)))
	old.stop()
	b.eventually(func() error { return unless(len(next.agent.duties.Duties()) > 1, "the successor has not started") })
	next.await("Ready", "2-7")
	b.awaitHolds(db, "CPUs 2-3, quotas 0 and 0")
}

func TestAReplacedAgentGrantsUntilItsSuccessorIsReady(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	nri := b.StartNRI()
	old := b.replacedAgent(nri)
	db := old.mustRun("db", workload.Guaranteed, 2000)
	if have := b.holds(db); !strings.HasPrefix(have, "CPUs 2-3,") {
		t.Errorf("at the first instruction: %s", have)
	}

	// The successor gets no hooks of its own until it can list the containers.
	runtime := b.opts.RuntimeSocket
	b.opts.RuntimeSocket += "-none"
	slow := b.mustStart(reserving)
	old.stop()
	nri.AwaitPlugin()
	var late *nodetest.Pod
	b.Do(func(n *nodetest.Node) {
		shared := n.Bind("shared", workload.Burstable, 100)
		n.RunSandbox(shared)
		late = n.Bind("late", workload.Guaranteed, 2000)
		n.RunSandbox(late)
		if refused, started := n.Start(late, "a"), n.Start(shared, "a"); refused == nil || !strings.Contains(refused.Error(), "taking over") || started != nil {
			t.Errorf("at the switch a pinned container got %v, and a shared one %v", refused, started)
		}
	})

	b.must(os.Symlink(runtime, b.opts.RuntimeSocket))
	slow.await("Ready", "2-7")
	var err error
	b.Do(func(n *nodetest.Node) { err = n.Start(late, "a") })
	if have := b.holds(late); err != nil || !strings.HasPrefix(have, "CPUs 4-5,") {
		t.Errorf("after the switch: %s, %v", have, err)
	}
	b.awaitHolds(db, "CPUs 2-3, quotas 0 and 0")
	for _, c := range b.APINode().Status.Conditions {
		if c.Reason == report.ReasonStopped {
			t.Errorf("the Node says: %s", c.Message)
		}
	}
}
