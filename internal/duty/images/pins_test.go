package images

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

func TestPins(t *testing.T) {
	const fields = "keepImages: ['*/listed']\nkeepWarmImages: [registry.example/warm]\n"
	scenario(t, fields, "listed pod unused warm", func(_ *testing.T, w *world) {
		const kept = "imported listed pod warm"
		w.do(func() {
			w.gateErr, w.pods = nil, []*corev1.Pod{podOf("pod")}
			w.images["id-imported"] = imagegc.Image{ID: "id-imported"}
		})
		w.after(pinPeriod, w.pinned, kept)
		w.after(0, func() string { return fmt.Sprint(w.keep.Lease, w.keep.MaxUsagePercent) }, "2m0s 85")

		// The gate restarts while the API server is away.
		w.do(func() { w.keep, w.gate.Started, w.apiDown = gateapi.Keep{}, time.Now(), true })
		w.after(pinPeriod, w.pinned, kept)

		w.do(func() {
			w.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue}}
		})
		w.after(pinPeriod, w.pinned, "")
		w.do(func() { w.node.Status.Conditions[0].Status = corev1.ConditionFalse })
		w.after(pinPeriod, w.pinned, kept)

		w.configure(fields + "mode: release")
		w.after(0, w.pinned, "")
	})
}

func TestPinsAreRenewedAfterAChangeAndBeforeTheyLapse(t *testing.T) {
	scenario(t, "keepImages: ['*/listed']\n", "listed", func(_ *testing.T, w *world) {
		w.do(func() { w.gateErr = nil })
		w.after(pinPeriod, w.pinned, "listed")
		for _, news := range []func(){
			func() { w.gate.Started = time.Now() },
			func() { w.gate.Totals.Succeeded++ },
			w.podChanges.Notify,
		} {
			w.do(func() { w.keep = gateapi.Keep{} })
			w.after(pinPeriod, w.pinned, "")
			w.do(news)
			w.after(pinPeriod, w.pinned, "listed")
		}
		w.do(func() { w.keep = gateapi.Keep{} })
		w.after(pinLease/2, w.pinned, "listed")
	})
}

func TestTheConditionSaysWhetherAKeepHolds(t *testing.T) {
	scenario(t, "keepImages: ["+registry+"a]", "a", func(_ *testing.T, w *world) {
		condition := func() string { c := w.duty.Latest.Status().Conditions[0]; return string(c.Status) + " " + c.Reason }
		w.after(time.Second, condition, "False NoGate")
		w.do(func() { w.snapshot.Kubelet.ImageGCHighThresholdPercent = 100 })
		w.after(pinPeriod, condition, "True KubeletDoesNotCollect")
		w.do(func() {
			w.gateErr, w.snapshot.Kubelet.ImageGCHighThresholdPercent, w.snapshot.Kubelet.ImageServiceEndpoint = nil, 85, gateapi.DefaultSocket
		})
		w.after(pinPeriod, condition, "True Pinned")
		w.do(func() { w.used = 85 })
		w.after(time.Minute, condition, "False DiskPressure")
	})
}

func TestOtherImagesGoBeforeThePinsMustGiveWay(t *testing.T) {
	for fields, want := range map[string]string{"": "a", "\nimageGCHighThresholdPercent: 85": "a b"} {
		scenario(t, "keepImages: ["+registry+"a]"+fields, "a b", func(_ *testing.T, w *world) {
			w.do(func() { w.used = 81 })
			w.after(5*time.Minute, w.present, want)
		})
	}
}
