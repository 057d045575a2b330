package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

// fault happens while pods change, and is over when run returns.
type fault struct {
	name string
	run  func(*chaos)
}

// chooseFaults returns those in a list with commas, or all.
func chooseFaults(t *testing.T, list string) (chosen []fault) {
	all := []fault{
		{"agent", killAgent}, {"paused", pauseAgent}, {"no-nri", withoutNRI}, {"two-agents", twoAgents}, {"upgrade", upgrade},
		{"gate", killGate}, {"runtime", restartRuntime}, {"kubelet", restartKubelet}, {"daemon-reload", daemonReload},
		{"api", apiOutage}, {"bad-config", badConfig}, {"good-config", goodConfig}, {"hotplug", hotplug}, {"full-disk", fullDisk}, {"reboot", reboot},
	}
	if list == "" {
		return all
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(f fault) bool { return f.name == name })
		if i < 0 {
			t.Fatalf("there is no fault %q; chooseFaults lists them", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen
}

func killGate(c *chaos) {
	const mainPID = "systemctl show --value --property MainPID stowage-gate"
	c.issue()
	pid := c.sh("pid=$(%s); [ $pid != 0 ]; kill -KILL $pid; echo $pid", mainPID)
	c.eventually("another gate", func() error {
		now, err := c.Run(c.ctx, mainPID)
		return errors.Join(err, unless(now != pid && now != "0", "its pid is %s", now))
	})
}

func restartRuntime(c *chaos) {
	c.issue()
	asked := c.clock(":")
	serving := c.clock("systemctl restart containerd")
	c.window("no hooks once it serves", c.reconnected(asked)-serving.Sub(asked).Seconds())
}

func restartKubelet(c *chaos) {
	c.window("the fence is open", c.unsteadyFor("/sys/fs/cgroup/kubepods.slice/cpuset.cpus", func() {
		c.sh("systemctl restart kubelet")
		c.work() // the kubelet resets the fence before it looks at a pod
		c.waitFence(cpuset.Range(0, 15).Difference(c.reserved).String())
	}))
}

func daemonReload(c *chaos) {
	c.issue()
	c.sh("systemctl daemon-reload; systemctl daemon-reload")
}

// apiOutage cuts off operations that are under way, and restarts a container meanwhile.
func apiOutage(c *chaos) {
	c.issue()
	ended := false
	c.cleanup(func(ctx context.Context) error {
		if ended {
			return nil
		}
		return c.StartAPIServer(ctx)
	})
	c.must(c.StopAPIServer(c.ctx))
	c.requireSameGrant(c.crashClosed())
	ended = true
	c.must(c.StartAPIServer(c.ctx))
}

func (c *chaos) configure(file string) {
	c.t.Helper()
	c.must(c.Upgrade(c.ctx, file, c.values...))
	c.issue()
	c.must(c.WaitConfig(c.ctx))
}

func badConfig(c *chaos) {
	c.configure(strings.Replace(c.file(), "static", "sttatic", 1))
	c.waitReport("the file to be refused", func(s report.Status) error { return unless(s.Reason == "InvalidConfiguration", "it says %s", s.Reason) })
	c.awaitPods()
	c.check()
	c.configure(c.file())
}

// goodConfig moves one reserved CPU onto a grant.
func goodConfig(c *chaos) {
	c.lost = c.seen[c.plain.Name].CPUs
	c.reserved = cpuset.Range(0, 1).Union(c.lost)
	c.configure(c.file())
}

// hotplug takes away the only CPU of a grant.
func hotplug(c *chaos) {
	victim := c.seen[c.plain.Name]
	file := fmt.Sprintf("/sys/devices/system/cpu/cpu%s/online", victim.CPUs)
	c.undo("echo 1 >" + file)
	c.lost = victim.CPUs
	c.window("a grant is not replaced", c.unsteadyFor(victim.Cgroup+"/cpuset.cpus.effective", func() {
		c.issue()
		c.sh("echo 0 >%s", file)
		c.awaitPods()
		c.check()
	}))
	c.issue()
	c.sh("echo 1 >%s", file)
}

// fullDisk gives the agent a small, full copy of its state folder, so that the rest of the node goes on.
func fullDisk(c *chaos) {
	const dir = "/var/lib/stowage"
	pid := c.agentPID()
	unmount := fmt.Sprintf("umount --namespace %d --lazy %s", pid, dir)
	c.undo(unmount)
	mounted := c.clock(fmt.Sprintf(`mount --namespace %[1]d -t tmpfs -o size=256k tmpfs %[2]s
cp %[2]s/*.json /proc/%[1]d/root%[2]s/
cat /dev/zero >/proc/%[1]d/root%[2]s/filler || true`, pid, dir))
	goodConfig(c)
	c.logged(agentLogs, "no space left", mounted)
	c.awaitPods()
	c.check()
	c.sh("%s", unmount)
}

func reboot(c *chaos) {
	const least = 60
	before := c.awaitImage("listed", "to age", func(img report.Image) bool { return img.AgeSeconds >= least }).AgeSeconds
	runs := map[*corev1.Pod]int32{}
	for name, pod := range c.pods {
		runs[pod], c.disturbed[name] = lab.Status(pod, "c").RestartCount, true
	}
	c.must(c.Reboot(c.ctx))
	c.grantsThrough("NRI")
	c.eventually("every container to run again", func() (errs error) {
		for pod, run := range runs {
			errs = errors.Join(errs, c.Refresh(c.ctx, pod))
			status := lab.Status(pod, "c")
			errs = errors.Join(errs, unless(status.RestartCount > run && status.State.Running != nil, "%s is %s", pod.Name, &status.State))
		}
		return errs
	})
	c.window("a container without the recipe has no grant", c.unpinnedFor(c.plain))
	c.requireBornPinned(c.closed)
	c.tellRefusals(c.closed)

	// A pass, which stores the ages, comes every twentieth of the maximum age.
	after := c.awaitImage("listed", "to be listed", func(report.Image) bool { return true }).AgeSeconds
	running := int64(c.clock(":").Sub(c.logged(agentLogs, "Starting", c.bootTime())).Seconds())
	c.t.Logf("an image was %d s old before the reboot, and is %d s old under an agent that has run for %d s", before, after, running)
	if after < before-int64(chaosImageAge.Seconds())/10 || after <= running {
		c.t.Error("the reboot has reset its age")
	}
}

func (c *chaos) bootTime() time.Time {
	var seconds float64
	_, err := fmt.Sscan(c.read("/proc/uptime"), &seconds)
	c.must(err)
	return c.clock(":").Add(-time.Duration(seconds * float64(time.Second)))
}
