package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/notify"
)

const (
	firstRetry = 10 * time.Second
	lastRetry  = 5 * time.Minute
	// pullTimeout keeps one hung pull from blocking the list for ever. It is
	// generous, since a large image may also wait long for its turn.
	pullTimeout = 2 * time.Hour
)

// tries spaces out the pulls of one image. Successes count as well, so that
// the warmer does not race another collector that keeps removing the image.
type tries struct {
	backoff wait.Backoff
	next    time.Time
	err     error
}

type attempt struct {
	image  string
	cancel context.CancelCauseFunc
	done   chan error
}

// look starts or cancels a pull, and publishes the state of each image.
func (w *Warmer) look(ctx context.Context, s Settings) {
	maps.DeleteFunc(w.tries, func(image string, _ *tries) bool { return !slices.Contains(s.Images, image) })
	hold := w.hold(ctx, s)
	if w.running != nil && (hold != "" || !slices.Contains(s.Images, w.running.image)) {
		w.running.cancel(errors.New("cancelled: " + cmp.Or(hold, "it is no longer listed")))
	}
	// Images that were never tried go first, so that slow failures cannot starve them.
	due := func(image string) time.Time { return cmp.Or(w.tries[image], &tries{}).next }
	all := make([]Status, len(s.Images))
	order := make([]*Status, len(s.Images))
	for i, image := range s.Images {
		all[i].Image, order[i] = image, &all[i]
	}
	slices.SortStableFunc(order, func(a, b *Status) int { return due(a.Image).Compare(due(b.Image)) })
	for _, status := range order {
		status.State, status.Message = w.advance(ctx, status.Image, s, hold)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = all
}

func (w *Warmer) hold(ctx context.Context, s Settings) string {
	if s.Hold != "" || len(s.Images) == 0 {
		return s.Hold
	}
	disk, err := w.Store.Disk(ctx)
	if err != nil {
		return err.Error()
	}
	if limit := s.MaxPercent(disk); disk.UsedPercent() >= limit {
		return fmt.Sprintf("the image filesystem is at or above %d%%", limit)
	}
	return ""
}

func (w *Warmer) advance(ctx context.Context, image string, s Settings, hold string) (State, string) {
	if w.running != nil && w.running.image == image {
		return Pulling, ""
	}
	t := cmp.Or(w.tries[image], &tries{})
	if errors.Is(t.err, errCannotHide) {
		if _, err := w.hiding(ctx, s); err == nil {
			*t = tries{backoff: t.backoff}
		}
	}
	_, present, err := w.Store.Image(ctx, image)
	switch early := time.Now().Before(t.next); {
	case err != nil:
		return Waiting, err.Error()
	case present:
		if t.err = nil; time.Since(t.next) > 2*lastRetry {
			delete(w.tries, image)
		}
		return Present, ""
	case hold != "":
		return Waiting, hold
	case t.err != nil && (early || w.running != nil):
		return Failed, t.err.Error()
	case early:
		return Waiting, "it was removed soon after its pull"
	case w.running != nil:
		return Waiting, "another image is being pulled"
	}
	w.start(ctx, image, s)
	return Pulling, ""
}

func (w *Warmer) start(ctx context.Context, image string, s Settings) {
	ctx, cancel := context.WithCancelCause(ctx)
	a := &attempt{image: image, cancel: cancel, done: make(chan error, 1)}
	w.running = a
	go func() {
		defer cancel(nil)
		ctx, stop := context.WithTimeoutCause(ctx, pullTimeout, fmt.Errorf("not done after %s", pullTimeout))
		defer stop()
		err := errors.New("the pull panicked")
		defer func() { a.done <- err }()
		defer fault.Recover(ctx)
		err = w.fetch(ctx, image, s)
	}()
}

// fetch uses the logins that cover image only where the image is then hidden, or may be shared.
func (w *Warmer) fetch(ctx context.Context, image string, s Settings) error {
	logins, err := credentials(s.SecretFile, image)
	if err != nil {
		return err
	}
	anonymously := func(why error) error {
		if err := w.try(ctx, image, []*runtimeapi.AuthConfig{nil}); err != nil {
			return fmt.Errorf("%w (%w)", err, why)
		}
		return nil
	}
	if len(logins) == 0 {
		return anonymously(fmt.Errorf("%s has no login for it", cmp.Or(s.SecretFile, "the pull secret")))
	}
	if _, err := w.record.open(); err != nil {
		return err
	}
	shared := slices.Contains(s.Shared, image)
	if !shared {
		if _, err := w.hiding(ctx, s); errors.Is(err, errCannotHide) {
			return anonymously(err)
		} else if err != nil {
			return err
		}
	}
	return w.pullPrivately(ctx, image, shared, func() error { return w.try(ctx, image, logins) })
}

// try tries each login in turn, as the kubelet does.
func (w *Warmer) try(ctx context.Context, image string, logins []*runtimeapi.AuthConfig) (err error) {
	for _, auth := range logins {
		if err = w.Pull(ctx, image, auth); err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err = errors.New(redact(err, auth))
	}
	return err
}

func (w *Warmer) finish(err error) {
	image := w.running.image
	w.running = nil
	t := cmp.Or(w.tries[image], &tries{backoff: notify.Backoff(firstRetry, lastRetry)})
	w.tries[image] = t
	delay := t.backoff.Step()
	t.next, t.err = time.Now().Add(delay), err
	if err != nil {
		w.Log.Warn("Cannot keep an image warm", "image", image, "retryIn", delay.String(), "err", err)
		return
	}
	w.Log.Info("Pulled an image to keep it warm", "image", image)
}
