package config

import (
	"encoding/json"
	"fmt"
	"reflect"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/config/document"
)

// Collection holds the settings of image garbage collection.
type Collection struct {
	Enabled           bool     `json:"-"`
	ImageMinimumGCAge Duration `json:"imageMinimumGCAge" default:"2m" off:"2m" min:"0" config:"kubelet,zerounset"`
	// ImageMaximumGCAge is 0 when age alone removes nothing.
	ImageMaximumGCAge           Duration `json:"imageMaximumGCAge" min:"0" config:"kubelet"`
	ImageGCHighThresholdPercent int      `json:"imageGCHighThresholdPercent" default:"85" off:"100" min:"0" max:"100" config:"kubelet"`
	ImageGCLowThresholdPercent  int      `json:"imageGCLowThresholdPercent" default:"80" min:"0" max:"100" config:"kubelet,zeroacts"`

	// SetsThresholds is false where both thresholds are the kubelet's or the defaults.
	SetsThresholds bool `json:"-"`

	ImageGCDryRun        bool        `json:"imageGCDryRun"`
	RemoveImportedImages bool        `json:"removeImportedImages"`
	KeepImages           []string    `json:"keepImages" default:"[]"`
	KeepWarmImages       []WarmImage `json:"keepWarmImages" default:"[]"`
	// KeepWarmSecretFile defaults to where the chart mounts images.pullSecret.
	KeepWarmSecretFile string `json:"keepWarmSecretFile" default:"/var/run/secrets/stowage.dev/pull/.dockerconfigjson" config:"passive"`
}

// WarmImage is an entry of keepWarmImages. It is written as the reference alone unless it is shared.
type WarmImage struct {
	Image string `json:"image" config:"required"`
	// Shared lets every pod on the node run it, with or without credentials.
	Shared bool `json:"shared"`
}

func (w *WarmImage) decodeNode(d *decoder, n *document.Node, path string) {
	if n.Kind == document.Map {
		d.structure(n, reflect.ValueOf(w).Elem(), path)
	} else {
		d.decode(n, reflect.ValueOf(&w.Image).Elem(), path, field{})
	}
}

// MarshalJSON implements json.Marshaler.
func (w WarmImage) MarshalJSON() ([]byte, error) {
	type plain WarmImage
	if w.Shared {
		return json.Marshal(plain(w))
	}
	return json.Marshal(w.Image)
}

// WarmImages returns the references in keepWarmImages, or only those that are shared.
func (c Collection) WarmImages(onlyShared bool) (images []string) {
	for _, entry := range c.KeepWarmImages {
		if entry.Shared || !onlyShared {
			images = append(images, entry.Image)
		}
	}
	return images
}

// ImagePolicy returns what the collector is to do. It removes nothing unless
// collection is enabled and the mode is Enforce.
func (s Settings) ImagePolicy() imagegc.Policy {
	c := s.Collection
	if !c.Enabled || s.Mode == Release {
		return imagegc.Policy{DryRun: true}
	}
	return imagegc.Policy{
		MaxAge: c.ImageMaximumGCAge.Duration, MinAge: c.ImageMinimumGCAge.Duration,
		HighPercent: c.ImageGCHighThresholdPercent, LowPercent: c.ImageGCLowThresholdPercent,
		Keep: c.KeepImages, Warm: c.WarmImages(false),
		RemoveImported: c.RemoveImportedImages,
		DryRun:         c.ImageGCDryRun || s.Mode != Enforce,
	}
}

func (c *Collection) finish(r *resolver, set bool) {
	c.Enabled = set && r.acts(DutyImages)
	for i, text := range c.KeepImages {
		if err := (imagegc.Policy{Keep: []string{text}}).Validate(); err != nil {
			r.refuse([]string{fmt.Sprintf("keepImages[%d]", i)}, "%v", err)
		}
	}
	c.SetsThresholds = r.isSet("imageGCHighThresholdPercent") || r.isSet("imageGCLowThresholdPercent")
	for i, text := range c.WarmImages(false) {
		if err := (imagegc.Policy{Warm: []string{text}}).Validate(); err != nil {
			r.refuse([]string{fmt.Sprintf("keepWarmImages[%d]", i)}, "%v", err)
		}
	}
	if c.ImageGCLowThresholdPercent >= c.ImageGCHighThresholdPercent {
		r.refuse([]string{"imageGCLowThresholdPercent", "imageGCHighThresholdPercent"},
			"imageGCLowThresholdPercent (%d) must be less than imageGCHighThresholdPercent (%d); lower the first or raise the second",
			c.ImageGCLowThresholdPercent, c.ImageGCHighThresholdPercent)
	}
	if c.ImageMaximumGCAge.Duration == 0 {
		return
	}
	if c.ImageMaximumGCAge.Duration <= c.ImageMinimumGCAge.Duration {
		r.refuse([]string{"imageMaximumGCAge", "imageMinimumGCAge"},
			"imageMaximumGCAge (%v) must be greater than imageMinimumGCAge (%v); raise the first or lower the second",
			c.ImageMaximumGCAge, c.ImageMinimumGCAge)
	}
	if gate := r.settings.closedGate("ImageMaximumGCAge", ""); gate != "" {
		r.refuse([]string{"imageMaximumGCAge", "featureGates"}, "is switched off by the feature gate %s: false; remove the gate or the age", gate)
	}
}
