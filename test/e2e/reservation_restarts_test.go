package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/test/lab"
)

// TestReservationSurvivesRestarts restarts everything around one grant, which must not move.
func TestReservationSurvivesRestarts(t *testing.T) {
	n := use(t)
	n.install(strict)

	// With the first choice free again, placing the holder anew would move it.
	first := lab.Pod("first", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	holder := lab.Pod("holder", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
	shared := lab.Pod("shared", lab.Container("c", lab.BestEffort()))
	n.start(first)
	n.start(holder, shared)
	n.must(n.Delete(n.ctx, first))
	want := strictly(map[string]int{"holder/c": 2})
	held := n.settle(want)

	n.step("container", func(n *node) {
		old := n.process("holder", "c")
		n.sh("kill -KILL %d", old.PID)
		n.eventually("the container to restart", func() error {
			err := n.Refresh(n.ctx, holder)
			if status := lab.Status(holder, "c"); status.RestartCount == 0 || status.State.Running == nil {
				return fmt.Errorf("it is %s", &status.State)
			}
			return err
		})
		if cpus := n.firstCPUs(holder, "c"); !cpus.Equal(old.CPUs) {
			n.t.Errorf("it had CPUs %s and began again on %s", old.CPUs, cpus)
		}
		n.stays(want, held)
	})
	notRestarted := n.samePIDs(holder, shared)

	// A grant that holds from its first instruction shows that the agent is at work again.
	var witnesses []*corev1.Pod
	n.cleanup(func(ctx context.Context) error { return n.Delete(ctx, witnesses...) })
	witness := func(n *node, name string) {
		pod := lab.Pod(name, lab.Container("c", lab.Guaranteed("1", "32Mi"), tellCPUsAndStay))
		witnesses = append(witnesses, pod)
		n.must(n.Create(n.ctx, pod))
		began := n.firstCPUs(pod, "c")
		want.exclusive[name+"/c"] = 1
		held = n.stays(want, held)
		if !began.Equal(held[name+"/c"]) {
			n.t.Errorf("%s began on %s and has %s", name, began, held[name+"/c"])
		}
	}

	n.step("agent", func(n *node) {
		n.must(n.KillAgent(n.ctx))
		n.stays(want, held)
	})

	n.step("runtime", func(n *node) {
		n.sh("systemctl restart containerd")
		n.grantsThrough("NRI")
		witness(n, "after-runtime")
	})

	n.step("kubelet", func(n *node) {
		// The kubelet resets the fence before it starts any pod.
		n.sh("systemctl restart kubelet")
		witness(n, "after-kubelet")
		n.waitFence("2-15")
	})

	n.step("daemon-reload", func(n *node) {
		// A stopped agent cannot repair anything, so systemd itself must know the sets.
		agent, err := n.AgentProcess(n.ctx)
		n.must(err)
		n.cleanup(func(ctx context.Context) error {
			_, err := n.Run(ctx, fmt.Sprintf("kill -CONT %d", agent.PID))
			return err
		})
		n.sh("kill -STOP %d; systemctl daemon-reload; systemctl is-system-running --wait || true", agent.PID)
		_, err = n.checkLayout(want)
		n.must(err)
		n.waitFence("2-15")
	})

	n.step("a changed file rolls out by default", func(n *node) {
		n.install(strict, "liveReload=false")
		old, err := n.AgentPod(n.ctx)
		n.must(err)
		n.stays(want, held)
		n.install(strings.Replace(strict, "0-1", "0-1,15", 1), "liveReload=false")
		if now, err := n.AgentPod(n.ctx); err != nil || now.UID == old.UID {
			n.t.Errorf("the agent's pod was not replaced (%v)", err)
		}
		want.reserved = want.reserved.Union(cpuset.Of(15))
		n.stays(want, held)
	})

	notRestarted(n)
}

// waitFence waits until kubepods has exactly these CPUs.
func (n *node) waitFence(cpus string) {
	n.t.Helper()
	n.eventually("the fence", func() error {
		// A partition takes its CPUs out of its ancestors' effective sets.
		text, err := n.Run(n.ctx, "cd /sys/fs/cgroup/kubepods.slice; grep -h . cpuset.cpus.effective cpuset.cpus.exclusive")
		now, _ := cpuset.Parse(strings.Join(strings.Fields(text), ","))
		return errors.Join(err, unless(now.String() == cpus, "kubepods has CPUs %s, want %s", now, cpus))
	})
}
