package cpus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/report"
)

// releaseGrace is how long a release waits for a systemd that it has never reached.
const releaseGrace = 10 * time.Second

// publish turns an outcome into the duty's status and metrics.
func (d *Duty) publish(o *outcome) {
	s, view, link, releases := o.snapshot, d.Grants.View(), d.link.Load(), d.releases(o.snapshot)
	health := healthOf(o, view, link)
	next := duty.Status{Generation: s.Generation, Health: duty.Healthy, Features: featuresOf(s, view, health), Topology: d.usage(s, view)}
	if releases || s.Mode != config.Release && (s.Config.CPU.Enabled || view.Rules.WindDown) {
		next.Health = health
	}
	next.Features[report.CPUPartitions] = d.partitionFeature(s, next.Features[report.ExclusiveCPUs])
	if view.Listed {
		next.Conditions = append(next.Conditions, layoutCondition(view))
	}
	if link != nil {
		next.NRI = new(*link == nil)
	}
	if !s.AwaitsNode() {
		reserved := s.Reservation.CPUs.String()
		next.Conditions = append(next.Conditions, report.NewCondition(report.ReservedCondition, reserved != "", sourceNames[s.Reservation.Source], reserved))
	}
	next.Would = duty.Would(config.DutyCPUs, wouldPlace(s, view, func(uid string) bool {
		pod := d.Pods.Get(uid)
		return pod != nil && CanLandElsewhere(pod)
	}))
	if releases {
		next.Left, next.Notes = o.releaseLeft()
	}
	was := d.last.Swap(o)
	d.Update(func(status *duty.Status) {
		next.CgroupVersion = status.CgroupVersion
		*status = next
	})
	if was == nil || !slices.Equal(was.notes, o.notes) {
		for _, note := range o.notes {
			d.Log.Warn("Left undone", "note", note)
		}
	}
}

// releaseLeft tells what holds a release up from what it gives up on.
func (o *outcome) releaseLeft() (left, notes []string) {
	switch err := o.left.Systemd; {
	case !o.fault.Ready:
		return []string{"cpusets are not widened: " + o.fault.Message}, nil
	case cgroup.OutOfReach(err) && time.Since(o.since) > releaseGrace:
		return o.left.Pending, append(slices.Clone(o.left.Lasting), fmt.Sprintf("%s, which a daemon-reload would bring back; if Stowage has reached it since the boot, "+
			"run `sudo stowage release` on the node once D-Bus works, or reboot: %v", systemdMayHold, err))
	}
	return Leftovers{Pending: o.left.Pending, Systemd: o.left.Systemd}.all(), o.left.Lasting
}

var sourceNames = map[config.Source]string{
	config.SourceFile:    "StowageConfiguration",
	config.SourceKubelet: "KubeletConfiguration",
	config.SourceNode:    "NodeAllocatable",
	config.SourceNone:    "NothingReserved",
}

// healthOf holds readiness back until NRI has been tried, so that no pod is let on too early.
func healthOf(o *outcome, view grants.View, link *error) duty.Health {
	s := o.snapshot
	switch {
	case !o.fault.Ready:
		return o.fault
	case link == nil:
		return duty.Starting
	case view.Rules.WindDown:
		return windDownHealth(windDownOf(view, nil))
	case s.Mode != config.Enforce:
		return duty.Remark(map[config.Mode]string{config.Observe: report.ReasonObserving, config.Release: report.ReasonReleased}[s.Mode],
			fmt.Sprintf("the mode is %s, so the agent reserves and grants nothing", s.Mode))
	case view.Rules.KubeletPinsCPUs && view.CgroupV1:
		return duty.Remark("KubeletPinsCPUs", noFence)
	case view.Rules.KubeletPinsCPUs:
		message := "the kubelet runs cpuManagerPolicy: static, so it makes the grants and Stowage only keeps pods off reserved CPUs; set the kubelet's to none"
		if differs := reservationDiffers(s, view); differs != "" {
			message += "; " + differs
		}
		return duty.Remark("KubeletPinsCPUs", message)
	case view.Rules.KubeletPinsMemory && s.Policy.Memory.Static:
		return duty.Remark("KubeletPinsMemory", "the kubelet runs memoryManagerPolicy: Static, so Stowage pins no memory; set the kubelet's to None")
	case *link != nil && (s.Policy.Static || s.Policy.Memory.Static):
		if errors.As(*link, new(nri.StallError)) {
			return duty.Remark("NoNRI", (*link).Error()+"; meanwhile grants are applied through the CRI")
		}
		return duty.Remark("NoNRI", withoutNRI)
	}
	return duty.Healthy
}

const noFence = "the kubelet runs cpuManagerPolicy: static, whose cpusets cgroup v1 would refuse under a fence, so Stowage grants and reserves nothing; " +
	"set the kubelet's to none, or give it the option strict-cpu-reservation"

const withoutNRI = "the runtime offers no NRI, so grants are applied through the CRI just after a container starts and none can be refused; enable NRI in the runtime"

// windDownHealth names no pod, so that its length is bounded and it changes only when a grant ends.
func windDownHealth(w *report.WindDown) duty.Health {
	var cpus, mems cpuset.Set
	for _, g := range w.Grants {
		cpus, mems = cpus.Union(g.CPUs), mems.Union(g.Mems)
	}
	var kept []string
	if !cpus.IsEmpty() {
		kept = append(kept, "CPUs "+cpus.String())
	}
	if !mems.IsEmpty() {
		kept = append(kept, "memory pinned to NUMA nodes "+mems.String())
	}
	left := "some of its earlier work is not undone yet; `stowage status` lists that"
	if len(kept) > 0 {
		left = fmt.Sprintf("running containers keep %s until they end; `stowage status` names them", strings.Join(kept, " and "))
	}
	return duty.Remark("WindingDown", "the agent reserves and grants nothing, but "+left)
}
