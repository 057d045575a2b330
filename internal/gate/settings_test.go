package gate

import (
	"context"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"stowage.dev/stowage/internal/config"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func TestSettingsBecomeLimits(t *testing.T) {
	const timeout = 10 * time.Minute
	for text, want := range map[string]gateapi.Limits{
		"imageMaximumGCAge: 1h":                          {},
		"mode: observe\nmaxParallelImagePulls: 3":        {},
		"serializeImagePulls: true":                      {Parallel: 1, QPS: 5, Burst: 10, SlotTimeout: timeout},
		"serializeImagePulls: false\nregistryPullQPS: 0": {Burst: 10, SlotTimeout: timeout},
		"maxParallelImagePulls: 8\nmaxParallelImagePullsByRegistry: {registry-1.docker.io: 1, index.docker.io: 1}": {
			Parallel: 8, QPS: 5, Burst: 10, SlotTimeout: timeout, Registries: map[string]int{"docker.io": 1},
		},
		`maxParallelImagePulls: 6
registryBurst: 2
maxParallelImagePullsPerRegistry: 3
maxParallelImagePullsByRegistry: {docker.io: 1, "mirror:5000": 0}
criticalImagePullSlot: true
imagePullSlotTimeout: 0`: {
			Parallel: 6, QPS: 5, Burst: 2, PerRegistry: 3, CriticalSlot: true,
			Registries: map[string]int{"docker.io": 1, "mirror:5000": 0},
		},
	} {
		g := must(New(Options{Upstream: "/nowhere"}))
		g.tighten(must(must(config.Parse("file", []byte(header+text))).Resolve(nil)), true)
		if got := g.status(gateapi.StatusRequest{}); !reflect.DeepEqual(got.Limits, want) || got.SettingsError != "" {
			t.Errorf("%s\ngives %+v %s\nwant  %+v", text, got.Limits, got.SettingsError, want)
		}
		_ = g.upstream.Load().conn.Close()
	}
}

func TestRegistryThatNoImageCouldMatchIsRefused(t *testing.T) {
	for _, host := range []string{"https://docker.io", "docker.io/library", "Docker.io", "dockerhub", "*.example.com"} {
		_, err := config.Parse("file", []byte(header+`maxParallelImagePullsByRegistry: {"`+host+`": 1}`))
		if err == nil || !strings.Contains(err.Error(), "docker.io") {
			t.Errorf("%s: error = %v", host, err)
		}
	}
}

func TestBadSettingsNeverStopTheGate(t *testing.T) {
	r, file := newRig(t), t.TempDir()+"/config.yaml"
	loaded := make(chan struct{})
	go r.gate.Follow(t.Context(), file, "", func() *kubelet.Kubelet { return nil }, loaded)
	<-loaded
	for _, step := range []struct {
		text     string
		parallel int
		bad      bool
	}{
		{"", 1, true}, // no file yet, so the kubelet's defaults hold
		{header + "serializeImagePulls: true", 1, false},
		{header + "maxParallelImagePulls: many", 1, true},
	} {
		if step.text != "" {
			if err := os.WriteFile(file, []byte(step.text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		r.await(t, "the effect of "+step.text, func(s gateapi.Status) bool {
			return s.Limits.Parallel == step.parallel && (s.SettingsError != "") == step.bad
		})
	}
}

func TestTwoLimitsForDockerHubAreRefused(t *testing.T) {
	_, err := config.Parse("file", []byte(header+"maxParallelImagePullsByRegistry: {docker.io: 1, index.docker.io: 2}"))
	if err == nil || !strings.Contains(err.Error(), "share one limit") {
		t.Errorf("error = %v", err)
	}
}

// follow starts a gate on a file of settings, and returns it once that has been read.
func follow(t *testing.T, file, stateDir string) (g *Gate, stop func()) {
	g = must(New(Options{Upstream: "/nowhere", StateDir: stateDir}))
	ctx, cancel := context.WithCancel(t.Context())
	loaded := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { g.Follow(ctx, file, "", func() *kubelet.Kubelet { return nil }, loaded) })
	stop = sync.OnceFunc(func() { cancel(); running.Wait(); _ = g.upstream.Load().conn.Close() })
	t.Cleanup(stop)
	<-loaded
	return g, stop
}

func TestOnlySettingsThatLastLoosenALimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := dir + "/config.yaml"
	write := func(text string) {
		if err := os.WriteFile(file, []byte(header+text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	await := func(g *Gate, ok func(gateapi.Limits) bool) gateapi.Limits {
		for deadline := time.Now().Add(30 * time.Second); !ok(g.queue.Limits()); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the limits stay at %+v", g.queue.Limits())
			}
		}
		return g.queue.Limits()
	}
	write("maxParallelImagePulls: 3")
	g, stop := follow(t, file, dir)
	write("serializeImagePulls: false\nregistryPullQPS: 2\n") // the first half of a file
	if got := await(g, func(l gateapi.Limits) bool { return l.QPS == 2 }); got.Parallel != 3 {
		t.Errorf("half a file gives %+v", got)
	}
	write("serializeImagePulls: false\nregistryPullQPS: 2\nmaxParallelImagePulls: 4")
	await(g, func(l gateapi.Limits) bool { return l.Parallel == 4 })
	stop()
	for _, text := range []string{"maxParallelImagePulls: many", ""} {
		write(text)
		g, stop := follow(t, file, dir)
		if got := g.queue.Limits(); got.Parallel != 4 || got.QPS != 2 {
			t.Errorf("a gate that starts on %q has %+v", text, got)
		}
		stop()
	}
}

func TestTighterAllowsOnlyWhatBothDo(t *testing.T) {
	a := gateapi.Limits{Parallel: 3, PerRegistry: 2, Registries: map[string]int{"a": 0, "b": 5}, CriticalSlot: true, SlotTimeout: time.Minute}
	b := gateapi.Limits{QPS: 4, Burst: 2, PerRegistry: 4, Registries: map[string]int{"c": 1}}
	want := gateapi.Limits{Parallel: 3, QPS: 4, Burst: 2, PerRegistry: 2, Registries: map[string]int{"a": 4, "b": 4, "c": 1}}
	if got := tighter(a, b); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(tighter(b, a), want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
