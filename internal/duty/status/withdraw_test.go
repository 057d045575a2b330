package status

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/report"
)

func TestWithdrawalLeavesTheNodeAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, desired := newFakeNodes("v1.34.3"), healthyBoard()
		f.edit(func(node *corev1.Node) {
			node.Labels[report.Prefix+"mode"], node.Status.DeclaredFeatures = "release", []string{"example.com/Other"}
		})
		before := f.get()
		p, _ := start(t, f, desired)
		f.writesIn(time.Minute)
		p.Configure(Settings{Mode: config.Release})
		f.writesIn(time.Minute)
		expect(t, "marked while it is only silent", Marked(f.get(), nil), true)

		desired.Withdraw(true)
		expect(t, "writes", f.writesIn(time.Hour), 1)
		after := f.get()
		after.ResourceVersion = before.ResourceVersion
		if !reflect.DeepEqual(before, after) {
			t.Errorf("the Node was %v\nand is %v", before, after)
		}
		expect(t, "marked", Marked(after, nil), false)

		desired.Withdraw(false)
		f.writesIn(time.Minute)
		expect(t, "readiness", summary(f.get(), report.ReadyCondition), "True/Ready")
	})
}

func TestRolloutCostsTwoWritesAndAStopLeavesReadyUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeNodes("v1.34.3")
		p, stop := start(t, f, healthyBoard())
		f.writesIn(settled)
		expect(t, "error", p.PublishStop(t.Context()), nil)
		expect(t, "writes of an agent that goes on for its successor's sake", f.writesIn(time.Minute), 1)
		stop()
		expect(t, "readiness after the stop", summary(f.get(), report.ReadyCondition), "Unknown/AgentStopped")
		expect(t, "label", f.get().Labels[report.ExclusiveCPUs.Key()], "true")

		desired := healthyBoard()
		p, stop = start(t, f, desired)
		expect(t, "writes", f.writesIn(time.Hour), 1)
		expect(t, "readiness under the next agent", summary(f.get(), report.ReadyCondition), "True/Ready")

		p.Configure(Settings{Mode: config.Release})
		desired.Withdraw(true)
		f.writesIn(settled)
		stop()
		expect(t, "error", p.PublishStop(t.Context()), nil)
		expect(t, "readiness after a release", summary(f.get(), report.ReadyCondition), "absent")
	})
}
