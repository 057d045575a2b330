package images

import (
	"context"
	"errors"
	"time"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/report"
)

const (
	// pinPeriod is short because a restarted gate has no pins.
	pinPeriod = 10 * time.Second
	// pinLease outlasts a restart of the agent.
	pinLease = 2 * time.Minute
	// pinRenewal is how long pins stand while no pod changes and nothing is pulled. The kubelet spares a new image for longer.
	pinRenewal = 45 * time.Second
)

// pinning is the last renewal, and the gate as it was then.
type pinning struct {
	at, gateStarted time.Time
	pulls           uint64
	podsChanged     <-chan struct{}
	// full is true if the disk was at the usage at which the pins lapse.
	full bool
}

// stands reports whether a renewal as now would pin the same images as was.
func (was pinning) stands(now pinning) bool {
	select {
	case <-was.podsChanged:
		return false
	default:
		return now.at.Sub(was.at) < pinRenewal && now.gateStarted.Equal(was.gateStarted) && now.pulls == was.pulls
	}
}

// pin renews the gate's pins. It does not depend on passes, which stop while the API server is away.
func (d *Duty) pin(ctx context.Context) {
	failing := false
	var last pinning
	for ctx.Err() == nil {
		pulled := d.pulled.Changed()
		snapshot, changed := d.deps.Snapshot()
		wait := pinPeriod
		err := d.renewPins(ctx, snapshot, &last)
		if ctx.Err() == nil {
			d.SetCondition(d.keptCondition(snapshot, last, err))
		}
		if errors.Is(err, gateapi.ErrNoGate) {
			err = nil
		}
		if err != nil && !failing && ctx.Err() == nil {
			d.deps.Log.Warn("Could not renew the pins of kept images", "err", err)
		}
		if failing = err != nil; snapshot.Settings.ImagePolicy().DryRun {
			// Pins that could not be dropped lapse by themselves.
			wait = forever
		}
		if !pause(ctx, wait, changed, pulled) {
			last = pinning{}
		}
	}
}

func (d *Duty) renewPins(ctx context.Context, snapshot Snapshot, last *pinning) error {
	policy, was := snapshot.Settings.ImagePolicy(), *last
	*last = pinning{}
	if policy.DryRun || d.diskPressure() {
		return d.deps.Gate.Keep(ctx, gateapi.Keep{})
	}
	gate, err := d.deps.Gate.Status(ctx)
	if err != nil {
		return err
	}
	now := pinning{at: time.Now(), gateStarted: gate.Started, pulls: gate.Totals.Succeeded, podsChanged: d.deps.PodsChanged()}
	if was.stands(now) {
		*last = was
		return nil
	}
	images, err := d.deps.Store.Images(ctx)
	if err != nil {
		return err
	}
	disk, err := d.deps.Store.Disk(ctx)
	if err != nil {
		return err
	}
	// The kubelet spares the images of containers by itself, but not those of pods that have yet to start.
	pods, _ := d.deps.Pods()
	resolved, err := imagegc.Resolve(ctx, d.deps.Store, policy, images)
	if err != nil {
		return err
	}
	for i := range images {
		images[i].InventedDigests = false // a pin needs more than the lack of proof that an image was pulled
	}
	decisions, err := imagegc.Choose(policy, imagegc.State{Images: images, Uses: podUses(pods), Resolved: resolved})
	if err != nil {
		return err
	}
	keep := gateapi.Keep{Lease: pinLease, MaxUsagePercent: pressurePercent(snapshot.Kubelet, disk)}
	for _, decision := range decisions {
		// Without ages, MinimumAge is the reason for every image that nothing protects.
		if decision.Reason != imagegc.MinimumAge {
			keep.IDs = append(keep.IDs, decision.Image.ID)
		}
	}
	if err = d.deps.Gate.Keep(ctx, keep); err == nil {
		*last, last.full = now, disk.UsedPercent() >= keep.MaxUsagePercent
	}
	return err
}

const unpinned = "the kubelet's own collector may remove kept images, since its calls do not pass the pull gate; " +
	"the condition stowage.dev/pull-limit says why. Without a gate, give the kubelet imageGCHighThresholdPercent: 100 and imageMaximumGCAge: 0s"

// keptCondition says whether the kubelet spares the listed images, after a renewal that ended with err.
func (d *Duty) keptCondition(snapshot Snapshot, last pinning, err error) report.Condition {
	var holds bool
	var reason, message string
	switch policy := snapshot.Settings.ImagePolicy(); {
	case policy.DryRun || !keeps(policy):
		reason, message = "SwitchedOff", "no image is kept"
	case d.diskPressure() || last.full:
		reason, message = "DiskPressure", "the kubelet may remove kept images, since it would otherwise evict pods for the space"
	case !snapshot.Kubelet.CollectsImages():
		holds, reason, message = true, "KubeletDoesNotCollect", "the kubelet's own collector is off"
	case errors.Is(err, gateapi.ErrNoGate) || !snapshot.KubeletUnknown && !snapshot.Kubelet.OnGate():
		reason, message = "NoGate", unpinned
	case err != nil:
		reason, message = "PinsNotRenewed", "the kubelet may remove kept images, since their pins cannot be renewed; see the agent's log"
	default:
		holds, reason, message = true, "Pinned", "the gate shows the kept images to the kubelet as pinned"
	}
	return report.NewCondition(report.ImagesKeptCondition, holds, reason, message)
}
