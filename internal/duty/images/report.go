package images

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/report"
)

// reportTimeout leaves time to answer from the last pass when the runtime hangs.
const reportTimeout = 15 * time.Second

// Images looks at the node afresh, and removes nothing.
func (d *Duty) Images(ctx context.Context) report.Images {
	snapshot, _ := d.deps.Snapshot()
	policy := d.policy(snapshot)
	r := report.Images{Collection: "on", Images: []report.Image{}, Warm: []report.WarmImage{}, Pulls: []gateapi.Pull{}}
	switch {
	case !snapshot.active():
		r.Collection = "off"
	case policy.DryRun:
		r.Collection = "dryRun"
	}
	pass, err := d.preview(ctx, policy)
	if err != nil {
		r.Error = err.Error()
		if last := d.last.Load(); last != nil {
			pass = *last
		}
	}
	r.Disk = report.ImageDisk{CapacityBytes: pass.Disk.Capacity, AvailableBytes: pass.Disk.Available, UsedPercent: pass.Disk.UsedPercent()}
	for _, o := range pass.Images {
		if !o.Removed {
			r.Images = append(r.Images, describe(o, policy))
		}
	}
	for _, s := range d.warmer.Status() {
		r.Warm = append(r.Warm, report.WarmImage{Image: s.Image, State: string(s.State), Message: s.Message})
	}
	gate, err := d.deps.Gate.Status(ctx)
	r.Gate = err == nil
	r.Pulls = append(append(r.Pulls, gate.Pulls...), d.queue.Pulls()...)
	r.Warnings = warnings(snapshot, pass, gate.Kubelet != nil)
	if g := d.guarded.Load(); g != nil && g.err != nil {
		r.Warnings = append(r.Warnings, strings.Split(g.err.Error(), "\n")...)
	}
	return r
}

func (d *Duty) preview(ctx context.Context, policy imagegc.Policy) (imagegc.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	policy.DryRun = true
	pass, err := d.pass(ctx, policy)
	if errors.Is(err, errOff) {
		return imagegc.New(d.deps.Store, imagegc.Options{Uses: d.uses, Pulled: d.wasPulled}).Collect(ctx, policy)
	}
	return pass, err
}

func describe(o imagegc.Outcome, p imagegc.Policy) report.Image {
	img := report.Image{
		ID: o.Image.ID, Tags: o.Image.Tags, Digests: o.Image.Digests, SizeBytes: o.Image.Size,
		LastUsed: o.LastUsed.UTC().Truncate(time.Second), AgeSeconds: int64(o.Age / time.Second),
		Remove: o.Remove, Reason: string(o.Reason), Message: "kept: " + keptBecause(o.Decision),
	}
	goes := "goes"
	if p.DryRun {
		goes = "would go"
	}
	switch {
	case o.Reason == imagegc.MaximumAge:
		img.Message = fmt.Sprintf("%s now: unused for %s", goes, duration.HumanDuration(o.Age))
	case o.Reason == imagegc.DiskUsage:
		img.Message = fmt.Sprintf("%s now: the disk is at or above %d%%", goes, p.HighPercent)
	case o.Reason != imagegc.Unused && o.Reason != imagegc.MinimumAge:
	case p.MaxAge > 0:
		left := max(p.MaxAge-o.Age, time.Second)
		img.RemoveInSeconds, img.Message = int64(left/time.Second), fmt.Sprintf("%s in %s", goes, duration.HumanDuration(left))
	case p.HighPercent == 0 || p.HighPercent == 100:
		img.Message = "unused"
	case o.Reason == imagegc.Unused:
		img.Message = goes + " when the disk needs the space"
	}
	return img
}

func keptBecause(d imagegc.Decision) string {
	return map[imagegc.Reason]string{
		imagegc.Container:   "container " + d.Detail,
		imagegc.ImageVolume: "volume of container " + d.Detail,
		imagegc.Pod:         "pod " + d.Detail,
		imagegc.Sandbox:     "the sandbox image",
		imagegc.Pulling:     "being pulled, or just asked for",
		imagegc.Pinned:      "pinned in the runtime",
		imagegc.KeepList:    "keepImages has " + d.Detail,
		imagegc.KeepWarm:    "keepWarmImages has " + d.Detail,
		imagegc.Imported:    "looks imported, so no pull may bring it back",
		imagegc.MinimumAge:  "within imageMinimumGCAge",
	}[d.Reason]
}

func warnings(snapshot Snapshot, pass imagegc.Report, kubeletUsesGate bool) []string {
	var found []string
	for _, entry := range pass.Unmatched {
		found = append(found, fmt.Sprintf("%q in keepImages matches no image on this node", entry))
	}
	if pass.LedgerErr != nil {
		found = append(found, "a restart may reset image ages: "+pass.LedgerErr.Error())
	}
	if keeps(snapshot.Settings.ImagePolicy()) && snapshot.Kubelet.CollectsImages() && !kubeletUsesGate {
		found = append(found, unpinned)
	}
	return found
}
