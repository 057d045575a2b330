package gate

import (
	"errors"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

func TestAHiddenImageIsAbsentUntilTheKubeletHasPulledIt(t *testing.T) {
	dir := t.TempDir()
	restart := func() (*rig, *fakeRuntime) {
		r := newRig(t, func(g *Gate) {
			if err := errors.Join(g.hidden.open(dir), g.pins.open(dir)); err != nil {
				t.Fatal(err)
			}
			g.pins.measure = func(string) (diskUsage, error) { return diskUsage{}, nil }
		})
		return r, r.startRuntime(t, "containerd")
	}
	r, _ := restart()
	lookUp := func() *runtimeapi.Image {
		return must(r.client.Images().ImageStatus(t.Context(), &runtimeapi.ImageStatusRequest{})).GetImage()
	}
	if err := errors.Join(
		r.client.Hide(t.Context(), gateapi.Hide{Add: []gateapi.HiddenImage{{Name: "private", ID: "kept"}}}),
		r.client.Keep(t.Context(), gateapi.Keep{IDs: []string{"kept"}, Lease: time.Minute}),
	); err != nil {
		t.Fatal(err)
	}
	r, runtime := restart()
	for _, step := range []struct {
		name       string
		background bool
		answer     error
		shown      bool
	}{{"a pre-pull", true, nil, false}, {"a pull that fails", false, errors.New("denied"), false}, {"the kubelet's pull", false, nil, true}} {
		go func() { (<-runtime.pulls).answer <- step.answer }()
		if step.background {
			_, _ = r.client.PrePull(t.Context(), pullRequest("private", ""))
		} else {
			_, _ = r.client.Images().PullImage(t.Context(), pullRequest("private", "p"))
		}
		if shown := lookUp() != nil; shown != step.shown {
			t.Errorf("after %s it is shown: %t", step.name, shown)
		}
	}
	if r, _ = restart(); !lookUp().GetPinned() {
		t.Errorf("after a restart it is shown as %v", lookUp())
	}
}

func TestAGateWithoutAStateFolderHidesNothing(t *testing.T) {
	r := newRig(t)
	if err := r.client.Hide(t.Context(), gateapi.Hide{Add: []gateapi.HiddenImage{{Name: "a"}}}); err == nil || must(r.client.Status(t.Context())).CanHide {
		t.Errorf("it says that it can, with the error %v", err)
	}
}
