package isolation

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
)

func TestTheGuardIsOnTheHostOnlyWhereItCanAndShouldBe(t *testing.T) {
	g := &guardInstaller{Deps: &Deps{
		Pods: kube.NewPodCache(nil, "node"), Hooked: func() bool { return true }, InPod: true, Root: t.TempDir(), StateDir: t.TempDir(), RunDir: t.TempDir(),
		Stall: func() error { return errors.New("a pod is stopping") },
	}}
	s := &settings.Snapshot{}
	s.Config.GuardTimeout.Duration = time.Minute
	expect := func(enforces bool, reason string, installed bool) {
		t.Helper()
		got, err := g.reconcile(t.Context(), s, grants.View{Rules: grants.Rules{Policy: placement.Policy{Static: true}}}, enforces)
		if err != nil || got[0].Reason != reason || exists(g.link()) != installed || exists(filepath.Join(g.StateDir, guard.Dir)) != installed {
			t.Errorf("want %s and installed: %t, got %+v, %v", reason, installed, got, err)
		}
	}
	// Not even root can make a folder in a file.
	opt := filepath.Join(g.Root, host.Root, "opt")
	if err := errors.Join(os.MkdirAll(filepath.Dir(opt), 0o755), os.WriteFile(opt, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	expect(true, "HostReadOnly", false)
	if err := os.Remove(opt); err != nil {
		t.Fatal(err)
	}
	if expect(true, "Installed", true); !g.started.IsZero() {
		t.Error("it was started while that could halt the runtime")
	}
	expect(false, "SwitchedOff", false)
}
