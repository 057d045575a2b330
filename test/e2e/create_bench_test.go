package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/test/lab"
)

// podsPerTurn pods of 2 CPUs fit on the node together, so one wait covers their deletion.
const podsPerTurn = 5

// criCalls start a pod. Each has an NRI hook of the same name.
var criCalls = []string{"RunPodSandbox", "CreateContainer", "StartContainer"}

// BenchmarkCreateContainer compares containerd's calls for a pod of 2 exclusive CPUs, beside
// 16 Burstable containers, with the agent, with one that has no duty, and without. The kubelet makes the calls, and the
// times are those of containerd's log. It takes 30 samples of each side, whatever b.N is.
func BenchmarkCreateContainer(b *testing.B) {
	if err := open(context.WithoutCancel(b.Context()), lab.Standard()); err != nil {
		b.Fatal(err)
	}
	c := &createBench{Lab: shared, b: b, ctx: b.Context(), inHooks: map[string]float64{}}
	b.Cleanup(func() { c.must(c.Sweep(context.WithoutCancel(c.ctx))) })
	c.must(c.Install(c.ctx, strict))
	c.startNeighbours()

	// Rounds even out a drift of the host's speed.
	var with, idle, without []*corev1.Pod
	for range 3 {
		c.must(c.Install(c.ctx, strict))
		with = slices.Concat(with, c.turnWithAgent(), c.turnWithAgent())
		c.must(c.Install(c.ctx, settings("")))
		idle = slices.Concat(idle, c.turn(false), c.turn(false))
		c.must(c.Uninstall(c.ctx))
		without = slices.Concat(without, c.turn(false), c.turn(false))
	}

	log, err := c.Run(c.ctx, "journalctl -b -u containerd -o cat | grep -E '"+strings.Join(criCalls, "|")+"'")
	c.must(err)
	b.ReportMetric(0, "ns/op")
	for _, call := range criCalls {
		agent, bare := c.median(log, call, with), c.median(log, call, without)
		b.ReportMetric(1000*agent.Seconds(), call+"-agent-ms")
		b.ReportMetric(1000*bare.Seconds(), call+"-bare-ms")
		b.ReportMetric(agent.Seconds()/bare.Seconds(), call+"-ratio")
		b.ReportMetric(c.median(log, call, idle).Seconds()/bare.Seconds(), call+"-no-duty-ratio")
		b.ReportMetric(1000*c.inHooks[call]/float64(len(with)), call+"-hook-mean-ms")
	}
}

type createBench struct {
	*lab.Lab
	b   *testing.B
	ctx context.Context
	// inHooks is the seconds that the agent has spent on the sampled pods, by hook.
	inHooks map[string]float64
}

func (c *createBench) must(err error) {
	c.b.Helper()
	if err != nil {
		c.b.Fatal(err)
	}
}

func (c *createBench) startNeighbours() {
	var pods []*corev1.Pod
	for i := range 4 {
		pod := lab.Pod(fmt.Sprint("neighbour-", i))
		for j := range 4 {
			pod.Spec.Containers = append(pod.Spec.Containers, lab.Container(fmt.Sprint("c", j), lab.Burstable("10m")))
		}
		pods = append(pods, pod)
	}
	c.must(c.Create(c.ctx, pods...))
	c.must(c.WaitRunning(c.ctx, pods...))
}

// turn starts pods one after another, and deletes them. A pod and its container have one new name.
func (c *createBench) turn(pinned bool) (pods []*corev1.Pod) {
	for range podsPerTurn {
		name := "sample-" + strings.ToLower(rand.Text()[:8])
		pod := lab.Pod(name, lab.Container(name, lab.Guaranteed("2", "32Mi")))
		c.must(c.Create(c.ctx, pod))
		c.must(c.WaitRunning(c.ctx, pod))
		pods = append(pods, pod)
	}
	processes, err := c.Processes(c.ctx)
	c.must(err)
	for _, p := range processes {
		if strings.HasPrefix(p.Container, "sample-") && (p.CPUs.Len() == 2) != pinned {
			c.b.Fatalf("%s, want pinned: %t", p, pinned)
		}
	}
	c.must(c.Delete(c.ctx, pods...))
	return pods
}

// turnWithAgent ends once the pool is whole again, so that every turn begins alike.
func (c *createBench) turnWithAgent() []*corev1.Pod {
	before := c.hookSeconds()
	pods := c.turn(true)
	for hook, seconds := range c.hookSeconds() {
		c.inHooks[hook] += seconds - before[hook]
	}
	c.must(lab.Wait(c.ctx, "the grants to return", func(ctx context.Context) error {
		_, err := (&node{Lab: c.Lab, ctx: ctx}).checkLayout(strictly(nil))
		return err
	}))
	return pods
}

func (c *createBench) hookSeconds() map[string]float64 {
	metrics, err := c.AgentGet(c.ctx, "/metrics")
	c.must(err)
	sums := map[string]float64{}
	for line := range strings.Lines(metrics) {
		var hook string
		var seconds float64
		if _, err := fmt.Sscanf(line, "stowage_hook_duration_seconds_sum{hook=%q} %g", &hook, &seconds); err == nil {
			sums[hook] = seconds
		}
	}
	return sums
}

func (c *createBench) median(log, call string, pods []*corev1.Pod) time.Duration {
	var samples []time.Duration
	for _, pod := range pods {
		subject := pod.Name
		if call == "StartContainer" {
			subject = path.Base(lab.Status(pod, pod.Name).ContainerID)
		}
		took, err := callDuration(log, call, subject)
		c.must(err)
		samples = append(samples, took.Round(100*time.Microsecond))
	}
	slices.Sort(samples)
	c.b.Log(call, samples)
	return samples[len(samples)/2]
}

// callDuration is the time between the two lines that containerd logs for a call that succeeds.
func callDuration(log, call, subject string) (time.Duration, error) {
	var lines []string
	for line := range strings.Lines(log) {
		if strings.Contains(line, `msg="`+call+" ") && strings.Contains(line, subject) {
			lines = append(lines, line)
		}
	}
	if len(lines) != 2 || !strings.Contains(lines[1], " returns ") {
		return 0, fmt.Errorf("want one %s of %s and its return in containerd's log, got %q", call, subject, lines)
	}
	began, beganErr := loggedAt(lines[0])
	ended, endedErr := loggedAt(lines[1])
	return ended.Sub(began), errors.Join(beganErr, endedErr)
}

func loggedAt(line string) (time.Time, error) {
	var stamp string
	if _, err := fmt.Sscanf(line, "time=%q", &stamp); err != nil {
		return time.Time{}, fmt.Errorf("%q: %w", line, err)
	}
	return time.Parse(time.RFC3339Nano, stamp)
}
