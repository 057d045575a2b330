package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

// There is no guard here, so only the old agent can have pinned the pod.
func TestIsolationThroughAnUpgrade(t *testing.T) {
	n := use(t)
	n.install(strict)
	old, err := n.AgentPod(n.ctx)
	n.must(err)
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))

	n.must(n.Upgrade(n.ctx, strict, "image.repository="+lab.AgentRepository+"-late"))
	n.eventually("a successor that lacks its image", func() error {
		reasons, err := n.Kubectl(n.ctx, "get", "pods", "-n", lab.Namespace, "-o", "jsonpath={.items[*].status.containerStatuses[0].state.waiting.reason}")
		return errors.Join(err, unless(strings.Contains(reasons, "ImagePull"), "pods wait with %q", reasons))
	})
	n.start(db)
	first := n.firstCPUs(db, "c")
	if n.must(n.Refresh(n.ctx, old)); first.Len() != 2 || old.DeletionTimestamp == nil {
		t.Errorf("db began on %s, and the old agent's pod was deleted at %v", first, old.DeletionTimestamp)
	}

	n.install(strict, "podAnnotations.lab/handover=warm")
	if held := n.settle(strictly(map[string]int{"db/c": 2})); !held["db/c"].Equal(first) {
		t.Errorf("db has moved from %s to %s", first, held["db/c"])
	}
	if log := n.sh("cat %s", agentLogs); !strings.Contains(log, "Another agent runs") {
		t.Errorf("the old agent did not stay until the new one was ready:\n%s", log)
	}
}

// The next pod cannot be bound beside the old one in either case. There is no guard, which would not hold a critical pod anyway.
func TestIsolationThroughARolloutWithoutRoomForTwoAgents(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	startsPinned := func(n *node, rollOut func()) {
		old, err := n.AgentPod(n.ctx)
		n.must(err)
		end := n.stopSlowly() // which keeps the successor from taking over
		rollOut()
		n.eventually("the successor to wait", func() error {
			next, err := n.AgentPod(n.ctx)
			if err != nil || next.UID == old.UID {
				return cmp.Or(err, errors.New("the old pod is still there"))
			}
			log, err := n.Logs(n.ctx, next, "stowage")
			return errors.Join(err, unless(strings.Contains(log, "Another agent runs"), "it has logged:\n%s", log))
		})
		db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
		db.Spec.PriorityClassName = "system-cluster-critical"
		n.start(db)
		first := n.firstCPUs(db, "c")
		end()
		n.must(n.WaitAgent(n.ctx))
		n.shows(guestNode, conditionPath(report.ReadyCondition, "reason"), "Ready")
		if held := n.settle(strictly(map[string]int{"db/c": 2})); !held["db/c"].Equal(first) {
			n.t.Errorf("db began on %s, and has %s", first, held["db/c"])
		}
		n.must(n.Delete(n.ctx, db))
	}
	n.step("a restart, whose pod claims the same port", func(n *node) {
		startsPinned(n, func() { n.kubectl("rollout", "restart", "-n", lab.Namespace, "daemonset/"+lab.Release) })
	})
	n.step("a full node", func(n *node) {
		// This leaves 40Mi beside the agent's 48Mi.
		memory := resource.MustParse(n.kubectl("get", guestNode, "-o", "jsonpath={.status.allocatable.memory}"))
		memory.Sub(resource.MustParse("88Mi"))
		filler := lab.Pod("filler", lab.Container("c", corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: memory}}))
		n.start(filler)
		keepsProcess := n.samePIDs(filler)
		startsPinned(n, func() { n.must(n.Upgrade(n.ctx, strict, "podAnnotations.lab/handover=full")) })
		keepsProcess(n)
	})
}

// The successor cannot list the containers and so never takes hooks, which draws the moment of the switch out to its limit.
func TestIsolationAtTheSwitchOfAgents(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	n.must(n.Upgrade(n.ctx, strict, "host.runtimeSocket=/run/containerd/none.sock"))
	n.shows(guestNode, conditionPath(report.ReadyCondition, "reason"), "RuntimeUnavailable")
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	n.create(db)
	n.waitRefused(db, "is taking over")
	n.must(n.WaitRunning(n.ctx, db))
	n.install(strict)
	n.settle(strictly(map[string]int{"db/c": 2}))
}

// stopSlowly has the runtime stop a pod, until end is called.
func (n *node) stopSlowly() (end func()) {
	slow := lab.Pod("slow", lab.Container("c", lab.BestEffort(), "trap 'echo stopping' TERM; until [ -e /tmp/end ]; do sleep 1 & wait || true; done"))
	slow.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	slow.Spec.Containers[0].Image = lab.PauseImage // the other is stopped by SIGKILL
	n.start(slow)
	script := fmt.Sprintf("mkdir -p /proc/%d/root/tmp; touch /proc/%[1]d/root/tmp/end", n.process("slow", "c").PID)
	n.cleanup(func(ctx context.Context) error { _, err := n.Run(ctx, "("+script+") 2>/dev/null || true"); return err })
	n.kubectl("delete", "pod", "slow", "--wait=false")
	n.eventually("the runtime to be stopping it", func() error {
		log, err := n.Logs(n.ctx, slow, "c")
		return errors.Join(err, unless(strings.Contains(log, "stopping"), "it has logged %q", log))
	})
	return func() { n.sh("%s", script) }
}

func TestIsolationThroughAnUpgradeDuringALongStop(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	end := n.stopSlowly()
	n.must(n.Upgrade(n.ctx, strict, "podAnnotations.lab/handover=late"))
	n.eventually("the successor to wait", func() error {
		log, err := n.Run(n.ctx, "cat "+agentLogs)
		return errors.Join(err, unless(strings.Contains(log, `"ready":false`), "the agents have logged:\n%s", log))
	})
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
	n.start(db)
	if first := n.firstCPUs(db, "c"); first.Len() != 2 {
		t.Errorf("db began on %s", first)
	}
	end()
	n.install(strict, "podAnnotations.lab/handover=late")
	n.settle(strictly(map[string]int{"db/c": 2}))
}

func TestIsolationAnAgentThatStartsDuringALongStopHaltsNothing(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	end := n.stopSlowly()
	n.must(n.KillAgent(n.ctx))
	n.start(lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"))))
	n.shows(guestNode, conditionPath(report.ReadyCondition, "reason"), "NoNRI")
	end()
	n.shows(guestNode, conditionPath(report.ReadyCondition, "reason"), "Ready")
	n.settle(strictly(map[string]int{"db/c": 2}))
}
