package warm

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

// node takes a minute for each pull. The image "bad" never arrives, and "private" needs a password.
type node struct {
	imagegc.Runtime
	mu sync.Mutex
	// gate is nil on a node without one.
	gate       *gateapi.Status
	containers []imagegc.Use
	unguarded  error
	warmer     *Warmer
	settings   Settings
	present    map[string]bool
	used       uint64
	pulls      []string
}

func (n *node) change(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) Image(_ context.Context, ref string) (_ imagegc.Image, ok bool, _ error) {
	n.change(func() { ok = n.present[imageOf(ref).Tags[0]] })
	return imageOf(ref), ok, nil
}

// imageOf takes a name or an ID.
func imageOf(ref string) imagegc.Image {
	name := strings.TrimPrefix(ref, "id-")
	return imagegc.Image{ID: "id-" + name, Tags: []string{name}}
}

func (n *node) Images(context.Context) ([]imagegc.Image, error) { return nil, nil }

func (n *node) ContainerUses(context.Context) (uses []imagegc.Use, _ error) {
	n.change(func() { uses = n.containers })
	return uses, nil
}

func (n *node) Remove(_ context.Context, id string) error {
	n.change(func() { delete(n.present, imageOf(id).Tags[0]) })
	return nil
}

func (n *node) Status(context.Context) (status gateapi.Status, err error) {
	n.change(func() {
		if err = gateapi.ErrNoGate; n.gate != nil {
			status, err = *n.gate, nil
		}
	})
	return status, err
}

func (n *node) Hide(_ context.Context, change gateapi.Hide) (err error) {
	n.change(func() {
		if err = gateapi.ErrNoGate; n.gate != nil {
			kept := slices.DeleteFunc(slices.Clone(n.gate.Hidden), func(image gateapi.HiddenImage) bool { return slices.Contains(change.Drop, image) })
			n.gate.Hidden, err = append(kept, change.Add...), nil
		}
	})
	return err
}

func (n *node) Disk(context.Context) (disk imagegc.Disk, _ error) {
	n.change(func() { disk = imagegc.Disk{Capacity: 100, Available: 100 - n.used} })
	return disk, nil
}

func (n *node) pull(ctx context.Context, image string, auth *runtimeapi.AuthConfig) error {
	n.change(func() { n.pulls = append(n.pulls, image) })
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Minute):
	}
	if image == "bad" || image == "private" && auth.GetPassword() != "right" {
		return fmt.Errorf("refused %q", auth.GetPassword())
	}
	n.change(func() { n.present[image] = true })
	return nil
}

func scenario(t *testing.T, s Settings, run func(*testing.T, *node), prepare ...func(*node)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s.MaxPercent = func(imagegc.Disk) int { return 85 }
		n := &node{settings: s, present: map[string]bool{"there": true}}
		n.settings.KubeletPulled, n.settings.NeededWithoutLogin = func(imagegc.Image) bool { return false }, func(imagegc.Image) bool { return false }
		n.warmer = New(Parts{
			Store: n, Gate: n, Pull: n.pull, Record: filepath.Join(t.TempDir(), "warm.json"), Log: slog.New(slog.DiscardHandler),
			Guarded: func(_ Settings, err error) { n.change(func() { n.unguarded = err }) },
		})
		for _, f := range prepare {
			f(n)
		}
		go n.warmer.Run(t.Context(), func() (s Settings, _ <-chan struct{}) {
			n.change(func() { s = n.settings })
			return s, nil
		})
		run(t, n)
	})
}

// after waits, then checks the pulls so far and the states.
func (n *node) after(t *testing.T, wait time.Duration, pulls string, states ...State) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	var got []State
	for _, s := range n.warmer.Status() {
		got = append(got, s.State)
	}
	n.change(func() {
		if strings.Join(n.pulls, " ") != pulls || !slices.Equal(got, states) {
			t.Fatalf("pulled %q with %+v; want %q with %v", n.pulls, n.warmer.Status(), pulls, states)
		}
	})
}

func TestPullsWhatIsMissingInTurn(t *testing.T) {
	scenario(t, Settings{Images: []string{"there", "a", "b"}}, func(t *testing.T, n *node) {
		n.after(t, time.Second, "a", Present, Pulling, Waiting)
		n.after(t, time.Hour, "a b", Present, Present, Present)
		n.change(func() { delete(n.present, "a") })
		n.after(t, 2*time.Minute, "a b a", Present, Present, Present)
	})
}

func TestWaitsForTheDisk(t *testing.T) {
	scenario(t, Settings{Images: []string{"a"}}, func(t *testing.T, n *node) {
		n.after(t, time.Second, "a", Pulling)
		n.change(func() { n.used = 85 })
		n.after(t, time.Hour, "a", Waiting)
		n.change(func() { n.used = 84 })
		n.after(t, 2*time.Minute, "a a", Present)
	})
}

func TestHoldAndUnlisting(t *testing.T) {
	scenario(t, Settings{Images: []string{"a"}, Hold: "dry run"}, func(t *testing.T, n *node) {
		n.after(t, time.Hour, "", Waiting)
		n.change(func() { n.settings.Hold = "" })
		n.after(t, lookEvery, "a", Pulling)
		n.change(func() { n.settings.Images = []string{"b"} })
		n.after(t, lookEvery, "a b", Pulling)
	})
}

func TestFailuresBackOffAndStarveNothing(t *testing.T) {
	scenario(t, Settings{Images: []string{"bad", "private", "a"}}, func(t *testing.T, n *node) {
		n.after(t, 121*time.Second, "bad private a", Failed, Failed, Pulling)
		time.Sleep(time.Hour)
		n.change(func() { n.pulls = nil })
		time.Sleep(time.Hour)
		n.change(func() {
			if len(n.pulls) != 20 {
				t.Errorf("%d pulls in an hour, want one of each image every six minutes", len(n.pulls))
			}
		})
	})
}

func TestUsesTheSecretAndHidesIt(t *testing.T) {
	wrong := writeSecret(t, `{"auths": {"docker.io": {"username": "u", "password": "hunter2"}}}`)
	both := writeSecret(t, `{"auths": {"docker.io/library": {"username": "u", "password": "hunter2"}, "docker.io": {"username": "u", "password": "right"}}}`)
	scenario(t, Settings{Images: []string{"private"}, Shared: []string{"private"}, SecretFile: wrong}, func(t *testing.T, n *node) {
		n.after(t, 61*time.Second, "private", Failed)
		if got := n.warmer.Status()[0].Message; got != `refused "[redacted]"` {
			t.Errorf("message: %s", got)
		}
		n.change(func() { n.settings.SecretFile = both })
		n.after(t, 3*time.Minute, "private private private", Present)
	})
}
