package volumes

import (
	"context"
	"errors"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/report"
)

func TestDefaultsOnlyReport(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answers["a"] = says(5)
		w.start(t, Settings{Mode: config.Release})
		w.overwrite(7)
		expect(t, "counts", w.countsAfter(5*time.Minute), "a=7,b=39")
		patches, asks := w.tally()
		expect(t, "patches and questions", patches+asks, 0)
		expect(t, "condition", w.desired.Conditions()[0].Message, "a=7,b=39")
		expect(t, "feature", w.feature(), "off/SwitchedOff")
		expect(t, "watch", w.open()[0], "metadata.name=n")
	})
}

func TestCountFollowsTheDriverAtItsPeriod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.answers["b"] = says(1)
		w.start(t, keep(DriverSettings{Name: "a", Period: 20 * time.Second}, DriverSettings{Name: "absent"}))
		expect(t, "feature", w.feature(), "working/Working")
		expect(t, "version after the dry run", w.object().ResourceVersion, "1")
		expect(t, "absent driver", w.driver("absent").State, report.VolumeNotRegistered)
		w.set(func() { w.answers["a"] = says(3) })
		expect(t, "before the period", w.countsAfter(15*time.Second), "a=39,b=39")
		expect(t, "after the period", w.countsAfter(3*time.Second), "a=3,b=39")
		w.set(func() { w.answers["a"] = says(Unlimited) })
		expect(t, "no limit", w.countsAfter(20*time.Second), "a=unlimited,b=39")
		sleep(5 * time.Minute)
		expect(t, "writes", w.keeper.Writes(), 2)
	})
}

func TestWhoKeepsADriverThatSetsAPeriod(t *testing.T) {
	for name, c := range map[string]struct {
		kubelet string
		gate    *bool
		named   []DriverSettings
		state   report.VolumeState
		counts  string
		feature string
	}{
		"old kubelet":     {"v1.34.3", nil, nil, report.VolumeKept, "a=5,b=39", "working/Working"},
		"gate off":        {"v1.35.0", new(false), nil, report.VolumeKept, "a=5,b=39", "working/Working"},
		"gate on":         {"v1.34.3", new(true), nil, report.VolumeKubeletRefreshes, "a=39,b=39", "working/Working"},
		"new kubelet":     {"v1.35.0-gke.1", nil, nil, report.VolumeKubeletRefreshes, "a=39,b=39", "working/Working"},
		"unknown kubelet": {"", nil, nil, report.VolumeKubeletRefreshes, "a=39,b=39", "working/Working"},
		"as with EBS":     {"v1.37.2", nil, []DriverSettings{shared(28)}, report.VolumeKubeletRefreshes, "a=39,b=39", "working/Working"},
		"too few slots":   {"v1.37.2", nil, []DriverSettings{shared(4)}, report.VolumeSlotsIgnored, "a=39,b=39", "failing/SlotsIgnored"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.node.Status.NodeInfo.KubeletVersion = c.kubelet
				w.csiDrivers = []storagev1.CSIDriver{{
					ObjectMeta: metav1.ObjectMeta{Name: "a"},
					Spec:       storagev1.CSIDriverSpec{NodeAllocatableUpdatePeriodSeconds: new(int64(10))},
				}}
				settings := keep(c.named...)
				settings.KubeletGate = c.gate
				w.start(t, settings)
				w.set(func() { w.answers["a"] = says(5) })
				expect(t, "counts", w.countsAfter(10*time.Second), c.counts)
				expect(t, "state", w.driver("a").State, c.state)
				expect(t, "feature", w.feature(), c.feature)
			})
		})
	}
}

func TestFailingDriverKeepsItsCountAndDelaysNoOther(t *testing.T) {
	for name, fault := range map[string]func(context.Context) (Count, error){
		"hangs": hangs,
		"errs":  func(context.Context) (Count, error) { return 0, errors.New("no") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start(t, keep(shared(28), DriverSettings{Name: "b"}))
				w.set(func() { w.answers["a"], w.answers["b"] = fault, says(2) })
				expect(t, "counts at the period", w.countsAfter(58*time.Second), "a=26,b=2")
				expect(t, "counts later", w.countsAfter(5*time.Minute), "a=26,b=2")
				expect(t, "feature", w.feature(), "failing/DriverFailing")
				w.set(func() { w.answers["a"] = says(9) })
				expect(t, "counts after recovery", w.countsAfter(2*time.Minute), "a=9,b=2")
			})
		})
	}
}

func TestNoLiveDriverIsNoFeature(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(t, keep(DriverSettings{Name: "absent"}))
		expect(t, "feature", w.feature(), "failing/NoDriver")
	})
}

func TestObserveWritesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		settings := keep(shared(28))
		settings.Mode = config.Observe
		w.start(t, settings)
		patches, _ := w.tally()
		expect(t, "patches", patches, 0)
		expect(t, "wanted", w.driver("a").Wanted, "26")
		expect(t, "state", w.driver("a").State, report.VolumeObserved)
	})
}

func TestALaterRunGivesTheCountBack(t *testing.T) {
	for name, later := range map[string]Settings{"switched off": {Mode: config.Release}, "driver no longer named": keep(), "slots removed": keep(DriverSettings{Name: "a"})} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.answers["a"] = says(Unlimited)
				w.start(t, keep(shared(2)))
				w.stop()
				expect(t, "no room", w.countsAfter(0), "a=0,b=39")
				w.start(t, Settings{Mode: config.Off})
				w.stop()
				expect(t, "while only reporting", w.countsAfter(0), "a=0,b=39")
				w.start(t, later)
				expect(t, "given back", w.countsAfter(0), "a=unlimited,b=39")
				expect(t, "annotations", len(w.object().Annotations), 0)
			})
		})
	}
}
