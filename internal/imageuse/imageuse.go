// Package imageuse answers for one image what a collection pass answers for all.
package imageuse

import (
	"context"

	"stowage.dev/stowage/imagegc"
)

// RemoveUnused removes an image unless a container has it.
func RemoveUnused(ctx context.Context, runtime imagegc.Runtime, img imagegc.Image) (removed bool, err error) {
	uses, err := runtime.ContainerUses(ctx)
	if err != nil || img.Pinned || Uses(img, uses) {
		return false, err
	}
	return true, runtime.Remove(ctx, img.ID)
}

// Uses reports whether one of uses is of img.
func Uses(img imagegc.Image, uses []imagegc.Use) bool {
	img.Pinned = false
	decisions, _ := imagegc.Choose(imagegc.Policy{RemoveImported: true}, imagegc.State{Images: []imagegc.Image{img}, Uses: uses}) // that policy is valid
	return decisions[0].Reason != imagegc.MinimumAge
}
