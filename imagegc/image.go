// Package imagegc removes container images that a node no longer uses.
//
// [Choose] is the pure decision. A [Collector] watches a runtime, keeps each
// image's age in a ledger that survives restarts, and applies the decision.
// An image's age is the time for which it was seen to be unused, so neither
// downtime nor the wall clock can add to it.
package imagegc

import (
	"math/bits"
	"time"
)

// Image is an image in the runtime's store.
type Image struct {
	ID string
	// Tags and Digests are full references, such as docker.io/library/nginx:1.27
	// and docker.io/library/nginx@sha256:….
	Tags, Digests []string
	// Size is in bytes as the runtime reports it, shared layers included.
	Size uint64
	// Pinned is the runtime's own request to keep the image.
	Pinned bool
	// InventedDigests is true where the runtime gives even an imported image digests, as CRI-O does.
	// The image then counts as imported until Options.Pulled has said otherwise.
	InventedDigests bool
}

// Use says that something needs an image now, or did a while ago.
type Use struct {
	// Image is a reference in any spelling, or an image ID.
	Image  string
	Reason Reason
	// By names the user for people, such as a pod. It may be empty.
	By string
	// Ago is set for a use that has ended. That does not protect the image, but caps its age.
	Ago time.Duration
}

// Reason says why an image stays or goes.
type Reason string

// Reasons to keep an image.
const (
	Container   Reason = "Container"   // a container has it, running or not
	ImageVolume Reason = "ImageVolume" // a container mounts it
	Pod         Reason = "Pod"         // a pod on this node names it
	Sandbox     Reason = "Sandbox"     // pod sandboxes run it
	Pulling     Reason = "Pulling"     // it is being pulled
	Pinned      Reason = "Pinned"      // the runtime pins it
	KeepList    Reason = "KeepList"    // it matches Policy.Keep
	KeepWarm    Reason = "KeepWarm"    // it is in Policy.Warm
	Imported    Reason = "Imported"    // no registry is known to have it
	MinimumAge  Reason = "MinimumAge"  // it was used or first seen within Policy.MinAge
	Unused      Reason = "Unused"      // nothing protects it, but it is not due
)

// Reasons to remove an image.
const (
	MaximumAge Reason = "MaximumAge" // it was unused for Policy.MaxAge
	DiskUsage  Reason = "DiskUsage"  // the disk is above Policy.HighPercent
)

// Disk is the filesystem that holds the images, in bytes.
type Disk struct {
	Capacity, Available uint64
}

// UsedPercent rounds up, as the kubelet does. A disk without capacity gives 0.
func (d Disk) UsedPercent() int {
	if d.Available >= d.Capacity {
		return 0
	}
	hi, lo := bits.Mul64(d.Available, 100)
	free, _ := bits.Div64(hi, lo, d.Capacity)
	return 100 - int(free)
}
