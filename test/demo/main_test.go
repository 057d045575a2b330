package main

import (
	"context"
	"errors"
	"os"
	"regexp"
	"testing"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// A newcomer's demo has an older control plane than every other test. Each scene waits for what it claims.
func TestDemoOnThePrebuiltKubernetes(t *testing.T) {
	if os.Getenv("STOWAGE_E2E_FULL") == "" || !parts.HasConda() {
		t.Skip("runs in make e2e-full, with micromamba on PATH")
	}
	profile := lab.Standard()
	profile.Prebuilt = true
	l, err := lab.Open(t.Context(), lab.Options{Profile: profile})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := errors.Join(l.Sweep(context.WithoutCancel(t.Context())), l.Close()); err != nil {
			t.Error(err)
		}
	}()
	if err := play(t.Context(), l, regexp.MustCompile("")); err != nil {
		logs, saveErr := l.SaveLogs(t.Context(), t.Name())
		t.Fatalf("%v\nlogs are in %s (%v)", err, logs, saveErr)
	}
}
