package gate

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

func pullRequest(image, pod string) *runtimeapi.PullImageRequest {
	return &runtimeapi.PullImageRequest{
		Image: &runtimeapi.ImageSpec{Image: image},
		SandboxConfig: &runtimeapi.PodSandboxConfig{
			Metadata: &runtimeapi.PodSandboxMetadata{Uid: pod, Name: pod, Namespace: "of-" + pod},
		},
	}
}

// enqueue returns once the gate holds the request.
func (r *rig) enqueue(t *testing.T, call func() error) chan error {
	callers := func(s gateapi.Status) (n int) {
		for _, p := range s.Pulls {
			n += p.Callers
		}
		return n
	}
	before := callers(must(r.client.Status(t.Context())))
	result := make(chan error, 1)
	go func() { result <- call() }()
	r.await(t, "the request", func(s gateapi.Status) bool { return callers(s) > before })
	return result
}

func (r *rig) pull(ctx context.Context, t *testing.T, request *runtimeapi.PullImageRequest) chan error {
	return r.enqueue(t, func() error {
		_, err := r.client.Images().PullImage(ctx, request)
		return err
	})
}

func TestSharedPullOutlivesItsFirstCaller(t *testing.T) {
	r := newRig(t)
	runtime := r.startRuntime(t, "containerd")
	ctx, cancel := context.WithCancel(t.Context())
	r.pull(ctx, t, pullRequest("a", "p"))
	second := r.pull(t.Context(), t, pullRequest("a", "q"))
	cancel()
	r.await(t, "one caller", func(s gateapi.Status) bool { return len(s.Pulls) == 1 && s.Pulls[0].Callers == 1 })
	(<-runtime.pulls).answer <- nil
	if err := <-second; err != nil {
		t.Error(err)
	}
}

func TestPullsMergeAcrossNamespacesOnlyOnContainerd(t *testing.T) {
	for name, want := range map[string]int{"containerd": 1, "cri-o": 2, "": 2, "another": 2} {
		r := newRig(t)
		r.startRuntime(t, name)
		for _, pod := range []string{"p", "q", "p"} {
			r.pull(t.Context(), t, pullRequest("a", pod))
		}
		if got := must(r.client.Status(t.Context())).Pulls; len(got) != want {
			t.Errorf("on %q, pulls = %+v", name, got)
		}
	}
}

func TestAgentOrdersAndCancelsPulls(t *testing.T) {
	r := newRig(t)
	runtime := r.startRuntime(t, "containerd")
	r.gate.SetLimits(gateapi.Limits{Parallel: 1})
	doomed := r.pull(t.Context(), t, pullRequest("doomed", "gone"))
	running := <-runtime.pulls
	r.enqueue(t, func() error {
		_, err := r.client.PrePull(t.Context(), pullRequest("warm", ""))
		return err
	})
	r.pull(t.Context(), t, pullRequest("low", "low"))
	r.pull(t.Context(), t, pullRequest("high", "high"))
	pods := gateapi.Pods{Priorities: map[string]int32{"low": -1, "high": 1}, Deleted: []string{"gone"}, Lease: time.Minute}
	if err := r.client.SetPods(t.Context(), pods); err != nil {
		t.Fatal(err)
	}
	<-running.ctx.Done()
	if err := <-doomed; status.Code(err) != codes.Canceled || !strings.Contains(err.Error(), "pod was deleted") {
		t.Errorf("the deleted pod got %v", err)
	}
	for _, want := range []string{"high", "low", "warm"} {
		next := <-runtime.pulls
		if got := next.request.GetImage().GetImage(); got != want {
			t.Errorf("pulled %s, want %s", got, want)
		}
		next.answer <- nil
	}
}

func TestCredentialsReachOnlyTheRuntime(t *testing.T) {
	r := newRig(t)
	runtime := r.startRuntime(t, "containerd")
	var shown strings.Builder
	for _, image := range []string{"r.test/a", "me:hunter2@r.test/a"} {
		request := pullRequest(image, "p")
		request.Auth = &runtimeapi.AuthConfig{Username: "hunter2", Password: "hunter2", RegistryToken: "hunter2"}
		result := r.pull(t.Context(), t, request)
		held := <-runtime.pulls
		shown.Write(must(json.Marshal(must(r.client.Status(t.Context())))))
		held.answer <- status.Error(codes.Unknown, "wrong password "+held.request.GetAuth().GetPassword())
		if err := <-result; status.Convert(err).Message() != "wrong password hunter2" {
			t.Errorf("the caller got %v", err)
		}
	}
	shown.WriteString(r.log.String())
	if got := shown.String(); strings.Contains(got, "hunter2") || !strings.Contains(got, "image=r.test/a:latest") {
		t.Errorf("status and log: %s", got)
	}
}
