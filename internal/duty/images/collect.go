package images

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/report"
)

const (
	longestPeriod = 30 * time.Second
	retryPeriod   = 5 * time.Second
	// kubeletWait is how long a starting agent gives a restarting kubelet to show its settings.
	kubeletWait = time.Minute
)

var errOff = errors.New("image collection is off")

// period is the time between passes. It bounds how late an image goes, and how much age a crash loses.
func period(p imagegc.Policy) time.Duration {
	if p.MaxAge == 0 {
		return longestPeriod
	}
	return min(max(p.MaxAge/20, time.Second), longestPeriod)
}

func (d *Duty) collect(ctx context.Context) {
	var told notices
	began := time.Now()
	for ctx.Err() == nil {
		started := d.started.Changed()
		snapshot, changed := d.deps.Snapshot()
		if !snapshot.active() {
			d.SetFeature(report.ImageAgeing, report.Off("The settings or the mode switch image collection off."))
			pause(ctx, forever, changed, nil)
			continue
		}
		policy := d.policy(snapshot)
		early := snapshot.KubeletUnknown && time.Since(began) < kubeletWait
		if early {
			// Its thresholds and minimum age may be gentler than the defaults that stand in for them.
			policy.HighPercent = 100
		}
		wait := period(policy)
		pass, err := d.passUntil(ctx, policy, changed)
		d.metrics.count(pass)
		d.announceRemovals(pass)
		switch {
		case errors.Is(err, errOff) || errors.Is(err, context.Canceled):
		case err != nil:
			wait = min(wait, retryPeriod)
			d.metrics.passes.WithLabelValues("failed").Inc()
			d.SetFeature(report.ImageAgeing, dryRunOr(snapshot, report.Failing("ListingFailed", "No image is removed, since the agent cannot tell which are in use; run `stowage images` on the node.")))
			told.tell(d, notices{"ImageListingFailed": "No image is removed: " + err.Error()})
		default:
			d.metrics.passes.WithLabelValues("succeeded").Inc()
			d.last.Store(&pass)
			d.SetFeature(report.ImageAgeing, dryRunOr(snapshot, finding(pass)))
			told.tell(d, troubles(policy, pass))
		}
		pause(ctx, wait, changed, started)
	}
}

// passUntil gives up when the settings change, since the new ones may protect an image.
func (d *Duty) passUntil(ctx context.Context, policy imagegc.Policy, changed <-chan struct{}) (imagegc.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer fault.Recover(ctx)
		pause(ctx, forever, changed, nil)
		cancel()
	}()
	pass, err := d.pass(ctx, policy)
	if ctx.Err() != nil {
		err = context.Canceled
	}
	return pass, err
}

func (d *Duty) pass(ctx context.Context, policy imagegc.Policy) (imagegc.Report, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.collector == nil {
		return imagegc.Report{}, errOff
	}
	return d.collector.Collect(ctx, policy)
}

func dryRunOr(snapshot Snapshot, f report.FeatureStatus) report.FeatureStatus {
	switch {
	case snapshot.Settings.Mode != config.Enforce:
		return report.Off("In observe mode, image collection only reports.")
	case snapshot.Settings.ImageGCDryRun:
		return report.Off("With imageGCDryRun, image collection only reports.")
	}
	return f
}

func finding(pass imagegc.Report) report.FeatureStatus {
	if pass.LedgerErr != nil {
		return report.Failing("LedgerNotWritable", "Image ages cannot be stored, so a restart may reset them; free space in the agent's state folder.")
	}
	for _, o := range pass.Images {
		if o.Err != nil {
			return report.Failing("RemovalRefused", "The runtime refuses to remove an unused image; see the node's events.")
		}
	}
	return report.Working("Unused images are collected, and their ages survive restarts.")
}

func (d *Duty) announceRemovals(pass imagegc.Report) {
	var names []string
	for _, o := range pass.Images {
		if o.Removed {
			names = append(names, fmt.Sprintf("%s (%s)", nameOf(o.Image), o.Reason))
		}
	}
	if len(names) == 0 {
		return
	}
	const named = 5
	message := "Removed " + strings.Join(names[:min(len(names), named)], ", ")
	if len(names) > named {
		message += fmt.Sprintf(" and %d more", len(names)-named)
	}
	d.deps.Event(corev1.EventTypeNormal, "ImagesRemoved", message)
}

func nameOf(img imagegc.Image) string {
	switch {
	case len(img.Tags) > 0:
		return img.Tags[0]
	case len(img.Digests) > 0:
		return img.Digests[0]
	}
	return img.ID
}

// notices are warnings by their Event reason.
type notices map[string]string

func troubles(p imagegc.Policy, pass imagegc.Report) notices {
	found := notices{}
	for _, o := range pass.Images {
		if o.Err != nil {
			found["ImageRemovalFailed"] = o.Err.Error()
		}
	}
	if !p.DryRun && p.HighPercent < 100 && pass.Disk.UsedPercent() >= p.HighPercent {
		found["ImageDiskFull"] = fmt.Sprintf("The image filesystem is at or above %d%%, and no more images can go; `stowage images` says why each stays", p.HighPercent)
	}
	return found
}

// tell announces each trouble once, when it begins.
func (told *notices) tell(d *Duty, now notices) {
	for reason, message := range now {
		if _, known := (*told)[reason]; !known {
			d.deps.Log.Warn("Image collection is held up", "reason", reason, "message", message)
			d.deps.Event(corev1.EventTypeWarning, reason, message)
		}
	}
	*told = now
}
