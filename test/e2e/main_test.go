// Package e2e tests the agent, deployed by its chart, on the lab's real node.
// The tests share one node and run in turn. Each installs the settings that it
// needs, and removes whatever else it adds.
package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// The first test that needs the lab opens it. After a failure to, no other tries.
var (
	shared  *lab.Lab
	openErr error
)

func TestMain(m *testing.M) {
	code := m.Run()
	if shared != nil {
		if err := shared.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// onlyInFull skips a scenario that is too slow for `make e2e`.
func onlyInFull(t *testing.T) {
	t.Helper()
	if os.Getenv("STOWAGE_E2E_FULL") == "" {
		t.Skip("runs in make e2e-full")
	}
}

// use gives a test the standard node.
func use(t *testing.T) *node {
	t.Helper()
	return useProfile(t, lab.Standard())
}

// useProfile gives a test a node of another shape, at the price of a boot.
func useProfile(t *testing.T, profile lab.Profile) *node {
	t.Helper()
	if openErr == nil {
		openErr = open(context.WithoutCancel(t.Context()), profile)
	}
	if openErr != nil {
		t.Fatal(openErr)
	}
	n := &node{Lab: shared, t: t, ctx: t.Context(), logsKept: new(bool)}
	n.watchKernel()
	return n
}

// usePrebuilt gives a test a node of the older Kubernetes.
func usePrebuilt(t *testing.T) *node {
	t.Helper()
	if !parts.HasConda() {
		t.Skip("needs micromamba")
	}
	profile := lab.Standard()
	profile.Prebuilt = true
	return useProfile(t, profile)
}

func open(ctx context.Context, profile lab.Profile) error {
	if shared != nil {
		return shared.Become(ctx, profile)
	}
	// Compile before the turn at the lab, for which others may wait.
	_, err := lab.BuildArtifacts()
	if err != nil {
		return err
	}
	if shared, err = lab.Open(ctx, lab.Options{Profile: profile}); err != nil {
		return err
	}
	return shared.Sweep(ctx)
}
