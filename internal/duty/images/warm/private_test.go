package warm

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

func privateSettings(t *testing.T) Settings {
	return Settings{Images: []string{"private"}, SecretFile: writeSecret(t, `{"auths": {"docker.io": {"username": "u", "password": "right"}}}`)}
}

func withGate(n *node) { n.gate = &gateapi.Status{CanHide: true} }

// leftByARelease is an image that an agent without a record has pulled.
func leftByARelease(n *node) { n.present["private"], n.warmer.Inherits = true, true }

// wantImage waits, and then requires that the private image is "absent", "hidden" or "open".
func (n *node) wantImage(t *testing.T, wait time.Duration, want string) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	n.change(func() {
		got := "open"
		switch {
		case !n.present["private"]:
			got = "absent"
		case n.gate != nil && slices.Contains(n.gate.Hidden, gateapi.HiddenImage{Name: "private", ID: "id-private"}):
			got = "hidden"
		}
		if got != want {
			t.Fatalf("the image is %s, want %s; the record has %+v", got, want, n.warmer.record.entries)
		}
	})
}

func TestWithoutAGateOnlyAPublicImageIsPulled(t *testing.T) {
	s := privateSettings(t)
	s.Images = []string{"a", "private"}
	scenario(t, s, func(t *testing.T, n *node) {
		n.after(t, 121*time.Second, "a private", Present, Failed)
		if message := n.warmer.Status()[1].Message; !strings.Contains(message, "shared: true") {
			t.Errorf("the message is %q", message)
		}
		n.wantImage(t, time.Hour, "absent")
		n.change(func() { withGate(n) })
		n.wantImage(t, 130*time.Second, "hidden")
	})
}

func TestAPrivateImageIsHiddenUntilTheKubeletPullsIt(t *testing.T) {
	scenario(t, privateSettings(t), func(t *testing.T, n *node) {
		n.after(t, time.Second, "private", Pulling)
		n.change(func() {
			if !slices.Equal(n.gate.Hidden, []gateapi.HiddenImage{{Name: "private"}}) {
				t.Errorf("during the pull the gate hides %v", n.gate.Hidden)
			}
		})
		n.wantImage(t, time.Hour, "hidden")
		n.change(func() { n.gate.Hidden = nil })
		n.wantImage(t, time.Minute, "open")
		n.change(func() { n.settings.Release, n.settings.Images = true, nil })
		n.wantImage(t, time.Minute, "open")
		if _, err := os.Stat(n.warmer.Record); err == nil {
			t.Error("the record is left")
		}
	}, withGate)
}

func TestAnImageThatNothingHidesIsRemoved(t *testing.T) {
	for name, end := range map[string]func(*node){
		"a release":            func(n *node) { n.settings.Release, n.settings.Images = true, nil },
		"the gate is removed":  func(n *node) { n.gate = nil },
		"an older gate serves": func(n *node) { n.gate = &gateapi.Status{} },
		"the kubelet left it":  func(n *node) { n.settings.BypassesGate = true },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, privateSettings(t), func(t *testing.T, n *node) {
				n.wantImage(t, 2*time.Minute, "hidden")
				n.change(func() { end(n) })
				n.wantImage(t, lookEvery+publicTimeout, "absent")
				n.wantImage(t, time.Hour, "absent")
			}, withGate)
		})
	}
}

func TestSharingFollowsTheEntry(t *testing.T) {
	s := privateSettings(t)
	s.Shared = s.Images
	scenario(t, s, func(t *testing.T, n *node) {
		n.wantImage(t, 2*time.Minute, "open")
		n.change(func() { n.settings.Shared = nil })
		n.wantImage(t, lookEvery, "hidden")
		n.change(func() { n.settings.Shared = s.Images })
		n.wantImage(t, lookEvery, "open")
		n.change(func() { n.settings.Release, n.settings.Images = true, nil })
		n.wantImage(t, time.Minute, "open")
	}, withGate)
}

func TestAnImageFromBeforeTheRecordIsGuardedToo(t *testing.T) {
	scenario(t, privateSettings(t), func(t *testing.T, n *node) { n.wantImage(t, time.Second, "hidden") }, withGate, leftByARelease)
	scenario(t, privateSettings(t), func(t *testing.T, n *node) {
		n.wantImage(t, gateWait-time.Minute, "open")
		n.wantImage(t, 2*time.Minute, "absent")
	}, leftByARelease)
	// On a fresh install the image is not Stowage's.
	scenario(t, privateSettings(t), func(t *testing.T, n *node) { n.wantImage(t, time.Hour, "open") }, func(n *node) { n.present["private"] = true })
}

func TestAPodThatRunsWithoutALoginKeepsItsImage(t *testing.T) {
	scenario(t, privateSettings(t), func(t *testing.T, n *node) {
		n.wantImage(t, time.Hour, "open")
		n.change(func() {
			if n.unguarded == nil {
				t.Error("nobody is told")
			}
			n.gate = nil
		})
		n.wantImage(t, time.Hour, "open")
		n.change(func() { withGate(n); n.settings.NeededWithoutLogin = func(imagegc.Image) bool { return false } })
		n.wantImage(t, time.Minute, "hidden")
	}, withGate, leftByARelease, func(n *node) {
		n.settings.NeededWithoutLogin, n.containers = func(imagegc.Image) bool { return true }, []imagegc.Use{{Image: "id-private"}}
	})
}
