package agent

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

func TestAReplacedAgentGrantsUntilItsSuccessorIsReady(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	nri := b.StartNRI()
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
	db := old.mustRun("db", workload.Guaranteed, 2000)
	if have := b.holds(db); !strings.HasPrefix(have, "CPUs 2-3,") {
		t.Errorf("at the first instruction: %s", have)
	}

	// The successor gets no hooks of its own until it can list the containers.
	b.opts.pod.Name = "new"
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
