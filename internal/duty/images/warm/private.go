package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/imageuse"
)

// The kubelet checks a pod's credentials only for an image that it lacks or has pulled itself. So an image that
// is pulled here with a login is hidden from the kubelet by the gate, unless its entry says that it may be shared.

// Gate is the pull gate.
type Gate interface {
	Status(context.Context) (gateapi.Status, error)
	Hide(context.Context, gateapi.Hide) error
}

const (
	// gateWait is how long an image that was open to all before this agent started waits for a gate.
	gateWait = 5 * time.Minute
	// publicTimeout bounds the pull that shows an image to be public. It downloads no layer.
	publicTimeout = 15 * time.Second
)

var errCannotHide = errors.New("its login is not used, since without the pull gate every pod on the node could then run it; " +
	"let the gate be installed, or write the entry as {image: NAME, shared: true}")

// hiding returns the images that the gate hides from the kubelet, or errCannotHide. Any other error leaves that open.
func (w *Warmer) hiding(ctx context.Context, s Settings) ([]gateapi.HiddenImage, error) {
	gate, err := w.Gate.Status(ctx)
	if errors.Is(err, gateapi.ErrNoGate) || status.Code(err) == codes.Unimplemented || err == nil && (!gate.CanHide || s.BypassesGate) {
		return nil, errCannotHide
	}
	return gate.Hidden, err
}

// pullPrivately is pull with the logins, of an image that is hidden from before its first name exists.
func (w *Warmer) pullPrivately(ctx context.Context, image string, shared bool, pull func() error) error {
	before, err := w.Store.Images(ctx)
	if err != nil {
		return err
	}
	pending := private{HiddenImage: gateapi.HiddenImage{Name: image}, Shared: shared, Hidden: !shared}
	if err := w.record.replace(private{}, pending); err != nil {
		return err
	}
	if !shared {
		if err := w.Gate.Hide(ctx, gateapi.Hide{Add: []gateapi.HiddenImage{pending.HiddenImage}}); err != nil {
			return errors.Join(err, w.record.replace(pending, private{}))
		}
	}
	if err := pull(); err != nil {
		return err // guard drops the entry
	}
	img, _, err := w.Store.Image(ctx, image)
	if err != nil {
		return err
	}
	done := pending
	// What the node had under another name was open to its pods already.
	if done.ID = img.ID; slices.ContainsFunc(before, func(old imagegc.Image) bool { return old.ID == img.ID }) {
		done = private{}
	}
	return w.change(ctx, pending, done)
}

// change replaces an entry in the gate and then in the record. The zero value is no entry.
func (w *Warmer) change(ctx context.Context, was, next private) error {
	var change gateapi.Hide
	if was.Hidden {
		change.Drop = []gateapi.HiddenImage{was.HiddenImage}
	}
	if next.Hidden {
		change.Add = []gateapi.HiddenImage{next.HiddenImage}
	}
	if was.Hidden || next.Hidden {
		// An entry that a gate cannot drop hides nothing that a pull does not reveal.
		if err := w.Gate.Hide(ctx, change); err != nil && next.Hidden {
			return err
		}
	}
	return w.record.replace(was, next)
}

// guard keeps each recorded image from the pods that may not have it, and returns why it cannot.
func (w *Warmer) guard(ctx context.Context, s Settings) error {
	if s.Passive {
		return nil
	}
	if err := w.adopt(ctx, s); err != nil || len(w.record.list()) == 0 {
		return cmp.Or(err, w.record.tidy(len(s.Images) == 0))
	}
	hidden, gateErr := w.hiding(ctx, s)
	var errs []error
	for _, entry := range w.record.list() {
		if w.running == nil || w.running.image != entry.Name {
			errs = append(errs, w.guardOne(ctx, s, entry, slices.Contains(hidden, entry.HiddenImage), gateErr))
		}
	}
	return errors.Join(append(errs, w.record.tidy(len(s.Images) == 0))...)
}

func (w *Warmer) guardOne(ctx context.Context, s Settings, entry private, inGate bool, gateErr error) error {
	img, present, err := w.Store.Image(ctx, cmp.Or(entry.ID, entry.Name))
	if err != nil {
		return err
	}
	next := entry
	if next.ID = img.ID; slices.Contains(s.Images, entry.Name) {
		next.Shared = slices.Contains(s.Shared, entry.Name)
	}
	switch {
	case !present, next.Shared && s.Release, s.KubeletPulled(img), gateErr == nil && entry.Hidden && !inGate && entry.ID != "":
		next = private{}
	case next.Shared:
		next.Hidden = false
	case s.Release || errors.Is(gateErr, errCannotHide) && (entry.Hidden || time.Since(w.started) > gateWait):
		return w.remove(ctx, s, entry, img)
	case gateErr == nil && (entry.Hidden || !s.NeededWithoutLogin(img)):
		next.Hidden = true
	default:
		return fmt.Errorf("every pod on the node can run %s until the pull gate hides it, which waits for any pod that uses it without imagePullSecrets", entry.Name)
	}
	if next == entry {
		return nil
	}
	return w.change(ctx, entry, next)
}

// remove takes away an image that nothing can hide, unless it is public or a container has it.
func (w *Warmer) remove(ctx context.Context, s Settings, entry private, img imagegc.Image) error {
	limited, cancel := context.WithTimeout(ctx, publicTimeout)
	defer cancel()
	if s.Release || w.Pull(limited, entry.Name, nil) != nil {
		switch removed, err := imageuse.RemoveUnused(ctx, w.Store, img); {
		case err != nil:
			return err
		case removed:
			w.Log.Info("Removed a private image that was kept warm, since pods without credentials could have run it", "image", entry.Name)
		case !s.Release:
			return fmt.Errorf("every pod on the node can run %s for as long as a container has it", entry.Name)
		}
	}
	return w.change(ctx, entry, private{})
}

// adopt records the images that an agent may have pulled with a login before there was a record.
func (w *Warmer) adopt(ctx context.Context, s Settings) error {
	if known, err := w.record.open(); known || err != nil || len(s.Images) == 0 {
		return err
	}
	var entries []private
	for _, image := range s.Images {
		img, present, err := w.Store.Image(ctx, image)
		if err != nil {
			return err
		}
		if logins, _ := credentials(s.SecretFile, image); w.Inherits && present && len(logins) > 0 {
			entries = append(entries, private{HiddenImage: gateapi.HiddenImage{Name: image, ID: img.ID}})
		}
	}
	return w.record.save(entries)
}
