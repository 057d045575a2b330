package cpus

import (
	"os"
	"path/filepath"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/numatest"
)

// injection is a fault that begins, lets pods change, and ends.
type injection struct {
	name   string
	around func(c *chaos, work func())
}

var faults = []injection{
	{"the agent is killed", func(c *chaos, work func()) { c.kill(); work(); c.newAgent() }},
	{"the agent is killed between two writes", killedWriting},
	{"the agent is paused", paused},
	{"the runtime restarts", runtimeRestarts},
	{"updates fail", func(c *chaos, work func()) { c.UpdateErr = errInjected; work(); c.UpdateErr = nil }},
	{"pods change during a listing", slowListing},
	{"cgroup writes fail", func(c *chaos, work func()) { c.writesFail = true; work(); c.writesFail = false }},
	{"the kubelet restarts", func(c *chaos, work func()) { c.Kernel.Set(c.tree.Root(), c.rules.Machine.Online); work() }},
	{"daemon-reload", func(c *chaos, work func()) { c.busDown = c.oneIn(2); work(); c.Systemd.Reload(); c.busDown = false }},
	{"the API server is down", apiOutage},
	{"bad settings", badSettings},
	{"a new reservation", newReservation},
	{"hotplug", hotplug},
	{"the CPU files cannot be written", filesFail},
	{"a reboot", reboot},
}

func killedWriting(c *chaos, work func()) {
	c.writesLeft = c.random.IntN(8)
	work()
	c.newAgent()
}

// paused ends with the agent answering the hook on which the runtime gave up, unless another has taken its place.
func paused(c *chaos, work func()) {
	if !c.up {
		work()
		return
	}
	c.up, c.stalls, c.late = false, true, func() {}
	agent := c.Pinner
	if work(); c.Pinner != agent || c.writesLeft == 0 {
		return
	}
	c.up, c.stalls = true, false
	c.mayPass()
	c.late()
	synctest.Wait()
	c.mayPass()
	c.connect()
}

func runtimeRestarts(c *chaos, work func()) {
	c.RestartRuntime()
	c.runtimeAway, c.runtimeDown = true, c.oneIn(2)
	work()
	c.runtimeAway, c.runtimeDown = false, false
	c.connect()
}

func slowListing(c *chaos, work func()) {
	if c.up {
		c.Hooked, c.passing, c.between = c.Hooked && c.oneIn(2), true, 4
		_ = c.ListRuntime(c.t.Context()) // another fault may fail it
		c.passing, c.between = false, 0
		c.tell("the listing ends")
		c.mayPass()
		c.connect()
	}
	work()
}

func (c *chaos) beforeWrite() error {
	if c.writesLeft == 0 {
		c.kill()
		return errInjected
	}
	if c.writesLeft--; c.writesFail && c.oneIn(4) {
		return errInjected
	}
	return nil
}

// apiOutage leaves the agent a stale cache, or none if it starts meanwhile.
func apiOutage(c *chaos, work func()) {
	c.cache = map[string]*corev1.Pod{}
	if c.oneIn(2) {
		c.newAgent()
	} else {
		for uid, p := range c.Pods {
			c.cache[uid] = p.Spec
		}
	}
	work()
	c.cache = nil
}

func badSettings(c *chaos, work func()) {
	bad := c.rules
	bad.Policy.Reserved = c.whole.Possible
	if c.SetRules(bad) == nil {
		c.t.Error("every CPU was reserved")
	}
	work()
}

// newReservation comes to a running agent, or with a new one.
func newReservation(c *chaos, work func()) {
	first := c.random.IntN(11)
	c.rules.Policy.Reserved = cpuset.Range(first, first+1)
	c.tell("reserve %s", c.rules.Policy.Reserved)
	c.withdraw(c.rules.Policy.Reserved)
	if c.oneIn(2) {
		c.kill()
		defer c.newAgent()
	} else {
		c.must(c.SetRules(c.rules))
	}
	work()
}

// hotplug reaches the kernel before the agent knows.
func hotplug(c *chaos, work func()) {
	offline := cpuset.Of(12 + c.random.IntN(4))
	c.tell("only %s is offline", offline)
	c.withdraw(offline) // a new agent may learn of it during the work
	c.rules.Machine = numatest.Offline(c.whole.Machine, offline)
	c.Kernel.SetOnline(c.rules.Machine.Online)
	work()
	c.withdraw(offline)
	c.must(c.SetRules(c.rules))
}

// withdraw notes which CPUs may be taken from a grant. If the pool loses its last, that is any.
func (c *chaos) withdraw(cpus cpuset.Set) {
	if c.lost = c.lost.Union(cpus); c.Grants.View().Pool.IsSubsetOf(c.lost) {
		c.lost = c.whole.Possible
	}
}

func filesFail(c *chaos, work func()) {
	blocker := filepath.Join(c.dir, "next")
	c.must(os.Mkdir(blocker, 0o700))
	work()
	c.must(os.Remove(blocker))
}

// reboot keeps the runtime's records. Pods come back in any order, before the agent and after it.
func reboot(c *chaos, work func()) {
	c.kill()
	c.Reboot()
	c.must(os.RemoveAll(c.journal))
	pods := c.SortedPods()
	c.random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	for _, p := range pods {
		if p.Orphan { // the kubelet has forgotten it
			delete(c.Pods, p.UID)
			continue
		}
		if !c.up && c.oneIn(3) {
			c.newAgent()
		}
		c.RunSandbox(p)
		c.syncPod(p)
	}
	if !c.up {
		c.newAgent()
	}
	work()
}
