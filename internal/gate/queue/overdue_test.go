package queue

import (
	"context"
	"strings"
	"testing"
	"time"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

func (n *node) show(progress Progress) {
	n.q.Progress = func(_ context.Context, length time.Duration) Progress { return progress }
}

func TestOverduePullLosesItsSlotAndRunsOn(t *testing.T) {
	// A retry joins a pull that may be downloading, and only leaves one that is known to hang.
	for progress, callers := range map[Progress]int{NotShown: 2, Stalled: 1} {
		simulate(t, gateapi.Limits{Parallel: 1, SlotTimeout: time.Minute}, func(t *testing.T, n *node) {
			n.show(progress)
			large := n.pull("large", "p")
			n.pull("b", "q")
			n.pull("c", "q")
			time.Sleep(61 * time.Second)
			n.wantStarted("large", "b")
			n.pull("docker.io/library/large", "r")
			if got := n.q.Pulls(); got[0].State != gateapi.Overdue || got[0].Callers != callers {
				t.Errorf("pulls = %+v", got)
			}
			n.end("large", nil)
			large.want(t, "id of large", nil)
			n.wantStarted("large", "b") // it had no slot to give back
		})
	}
}

func TestAPullKeepsItsSlotWhileTheRuntimeDownloads(t *testing.T) {
	simulate(t, gateapi.Limits{Parallel: 1, SlotTimeout: time.Minute}, func(_ *testing.T, n *node) {
		n.show(Downloading)
		n.pull("large", "p")
		n.pull("b", "q")
		time.Sleep(time.Hour)
		n.wantStarted("large")
	})
}

func TestOverduePullsAreNoMoreThanTheSlots(t *testing.T) {
	for _, limits := range []gateapi.Limits{{Parallel: 2, SlotTimeout: time.Minute}, {PerRegistry: 2, SlotTimeout: time.Minute}} {
		simulate(t, limits, func(_ *testing.T, n *node) {
			for _, image := range strings.Fields("a b c d e f") {
				n.pull(image, "p")
			}
			time.Sleep(time.Hour)
			n.wantStarted("a", "b", "c", "d")
			n.end("a", nil)
			time.Sleep(time.Hour)
			n.wantStarted("a", "b", "c", "d", "e")
		})
	}
}
