package volumes

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/report"
)

const (
	// markPrefix and a driver's name annotate a CSINode whose count is not the
	// driver's own answer, so that a later run knows what to give back.
	markPrefix   = "volumes.stowage.dev/"
	refusedPause = 10 * time.Minute
	writeTimeout = 15 * time.Second
)

// reconcileDriver moves one driver's count towards its goal, and completes its report.
func (k *Keeper) reconcileDriver(ctx context.Context, p pass, g goal, csiNode *storagev1.CSINode, d report.VolumeDriver) report.VolumeDriver {
	t := k.track(ctx, p, g, d)
	switch {
	case t.answer == nil:
		d.State = report.VolumeAsking
		return d
	case t.answer.err != nil:
		d.State, d.Error = report.VolumeDriverFailing, t.answer.err.Error()
		return d
	}
	want := t.answer.count
	if g.slots != nil {
		usage, err := t.usage(p, *g.slots, d.Name)
		if err != nil {
			d.State, d.Error = report.VolumeHardwareUnknown, err.Error()
			return d
		}
		want, d.Usage = slotsLeft(usage, want), &usage
	}
	if g.byKubelet {
		// The kubelet has up to a period to follow the driver.
		if want != t.answer.count && (t.seen == Unlimited || t.seen > want) {
			d.State, d.Wanted = report.VolumeSlotsIgnored, want.String()
		}
		return d
	}
	if p.Mode == config.Observe {
		d.State = report.VolumeObserved
	} else if !t.stale {
		k.apply(ctx, t, csiNode, d.Name, want)
		d.Count = t.seen.field()
	}
	switch {
	case time.Now().Before(t.resume):
		d.State = report.VolumeContested
	case t.refused:
		d.State, d.Error = report.VolumeRefused, t.cause
	case d.State == report.VolumeKept && !t.probed:
		d.State, d.Error = report.VolumeAsking, t.cause
	}
	if limitOf(d) != want {
		d.Wanted = want.String()
	}
	return d
}

// track brings what is known of a driver up to date.
func (k *Keeper) track(ctx context.Context, p pass, g goal, d report.VolumeDriver) *tracker {
	t := k.tracked[d.Name]
	if t == nil {
		t = &tracker{attachments: attachments{}, otherDisks: otherDisks{}, seen: limitOf(d), probed: g.restore}
		k.tracked[d.Name] = t
	}
	if !reflect.DeepEqual(g, t.goal) {
		t.goal, t.stale, t.urgent, t.resume, t.conflictBackoff = g, true, true, time.Time{}, conflictBackoff{}
	}
	t.notice(limitOf(d))
	if t.attachments.follow(ctx, k.parts.Attachments, pendingAttachments(p.node, d.Name), k.Wake) {
		t.urgent = true
	}
	t.poll(ctx, g.period, func(ctx context.Context) (Count, error) { return k.parts.Ask(ctx, d.Name) }, k.Wake)
	return t
}

func (t *tracker) usage(p pass, slots Slots, driver string) (report.VolumeUsage, error) {
	usage := report.VolumeUsage{Slots: slots.Total, Reserved: slots.Reserved}
	if !slots.Interfaces && !slots.Disks {
		return usage, nil
	}
	hardware, err := p.hardware()
	if err != nil {
		return usage, err
	}
	if slots.Interfaces {
		usage.Interfaces = hardware.Interfaces
	}
	if slots.Disks {
		usage.OtherDisks = t.otherDisks.observe(hardware.Disks, attachedVolumes(p.node, driver), len(pendingAttachments(p.node, driver)), time.Now())
	}
	return usage, nil
}

// apply makes the CSINode hold want.
func (k *Keeper) apply(ctx context.Context, t *tracker, csiNode *storagev1.CSINode, driver string, want Count) {
	now := time.Now()
	_, marked := csiNode.Annotations[markPrefix+driver]
	mark := want != t.answer.count
	current := want == t.seen && mark == marked
	if current {
		t.conflictBackoff.standFor(want)
	}
	if current && t.probed || now.Before(k.notBefore) || now.Before(t.resume) || now.Before(t.retry) || t.pacer.Wait("") > 0 {
		return
	}
	if want != t.seen {
		if t.resume = now.Add(t.conflictBackoff.pauseBefore(want, now)); t.resume.After(now) {
			return
		}
	}
	// Only a change of the count shows whether the API server allows one. Where
	// none is due, a dry run stands in for it.
	options, count := metav1.PatchOptions{FieldManager: "stowage"}, want
	probe := want == t.seen && !t.probed
	if probe {
		options.DryRun, count = []string{metav1.DryRunAll}, max(want, 0)^1
	} else {
		k.writes.Add(1)
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	answer, err := k.parts.CSINodes.Patch(ctx, csiNode.Name, types.StrategicMergePatchType, countPatch(csiNode, driver, count, mark), options)
	if err != nil {
		t.pacer.Tried("", err)
		t.cause = err.Error()
		// Invalid is the server's rule and lasts. Forbidden is also what a starting server says.
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			t.refused, t.probed = true, false
		}
		if apierrors.IsInvalid(err) {
			t.retry = now.Add(refusedPause)
		}
		k.parts.Log.Warn("cannot change a volume count", "driver", driver, "error", err)
		return
	}
	t.pacer, t.probed, t.refused, t.cause = kube.Pacer{}, true, false, ""
	if probe {
		return
	}
	k.parts.Log.Info("set a volume count", "driver", driver, "from", t.seen.String(), "to", want.String())
	k.answer, t.seen = answer, want
	t.conflictBackoff.standFor(want)
}

// countPatch names the version that it was made from, so that it cannot bring
// back a driver that the kubelet has removed.
func countPatch(csiNode *storagev1.CSINode, driver string, count Count, mark bool) []byte {
	type entry struct {
		Name        string                         `json:"name"`
		Allocatable *storagev1.VolumeNodeResources `json:"allocatable"`
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Drivers [1]entry `json:"drivers"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = csiNode.ResourceVersion
	patch.Metadata.Annotations = map[string]*string{markPrefix + driver: nil}
	if mark {
		patch.Metadata.Annotations[markPrefix+driver] = new("attachSlots")
	}
	patch.Spec.Drivers[0].Name = driver
	if count != Unlimited {
		patch.Spec.Drivers[0].Allocatable = &storagev1.VolumeNodeResources{Count: count.field()}
	}
	data, _ := json.Marshal(patch) // It cannot fail on plain strings and numbers.
	return data
}
