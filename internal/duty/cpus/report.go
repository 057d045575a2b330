package cpus

import (
	"cmp"
	"fmt"
	"slices"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// Report implements duty.Duty.
func (d *Duty) Report(status *report.Status) {
	o := d.last.Load()
	if o == nil {
		return
	}
	s, decided := o.snapshot, d.Grants.View()
	view := decided.InForce()
	status.ConfigDigest = s.Digest
	cpus := report.CPUs{
		Enforced:       decided.Rules.Mode == config.Enforce,
		WindDown:       windDownOf(decided, o.left.all()),
		Policy:         s.Config.CPUManagerPolicy,
		Reserved:       s.Reservation.CPUs,
		ReservedSource: string(s.Reservation.Source),
		Strict:         view.Rules.Mode != config.Off && view.Rules.Policy.Options.StrictReservation,
		Partitions:     view.Rules.Partitions && view.Listed && d.pinner.Writer.CanPartition(),
		Trial:          trialOf(decided),
		Shared:         view.Pool,
		Pods:           []report.Pod{},
		Notes:          slices.Clone(o.notes),
	}
	if link := d.link.Load(); link != nil {
		if cpus.NRI = (&report.Registration{Socket: d.Plugin.Socket}); *link != nil {
			cpus.NRI.Error = (*link).Error()
		}
	}
	if view.Pool.IsEmpty() {
		cpus.Shared = s.Machine.Online
	}
	var kubelets kubelet.CPUState
	switch grantsAny := view.Rules.Mode != config.Off && (view.Rules.Policy.Static || view.Rules.Policy.Memory.Static); {
	case view.Rules.KubeletPinsCPUs:
		var err error
		if kubelets, err = s.KubeletGrants(d.Root); err != nil {
			cpus.Notes = append(cpus.Notes, fmt.Sprintf("the kubelet's grants are unknown: %v", err))
		} else {
			cpus.Shared = cpus.Shared.Intersection(kubelets.Shared)
		}
		cpus.GrantsThrough = "kubelet"
	case grantsAny && d.hooked():
		cpus.GrantsThrough = "NRI"
	case grantsAny:
		cpus.GrantsThrough, cpus.Notes = "CRI", append(cpus.Notes, withoutNRI)
	}
	if missing := s.Reservation.Missing; !missing.IsEmpty() {
		cpus.Notes = append(cpus.Notes, fmt.Sprintf("reserved CPUs %s are offline", missing))
	}
	for _, pod := range view.Pods {
		entry := report.Pod{Pod: pod.String(), QoS: string(pod.QoS), Containers: []report.Container{}}
		for _, c := range pod.Containers {
			if held, ok := kubelets.Grants[pod.UID][c.Name]; ok {
				c.Grant = placement.Grant{CPUs: held, Mems: c.Grant.Mems, Why: "granted by the kubelet's static policy"}
			}
			next := containerReport(c)
			next.Partition, next.WhyNoPartition = d.partitionOf(view.Rules, pod, c)
			if !next.Exclusive && c.ID != "" {
				next.CPUs = cpus.Shared
				next.Why = cmp.Or(next.Why, "shared pool") + d.whyShared(view.Rules, pod.Pod, c)
			}
			entry.Containers = append(entry.Containers, next)
		}
		cpus.Pods = append(cpus.Pods, entry)
	}
	status.CPUs = cpus
}

func containerReport(c grants.Container) report.Container {
	entry := report.Container{
		Name:           c.Name,
		State:          [...]string{workload.Created: "waiting", workload.Running: "running", workload.Exited: "exited"}[c.State],
		Exclusive:      !c.Grant.CPUs.IsEmpty(),
		CPUs:           c.Grant.CPUs,
		Mems:           c.Grant.Mems,
		Why:            c.Grant.Why,
		UnknownDevices: c.Devices.Unknown,
	}
	if p := c.Problem; p != nil {
		entry.Problem = &report.Problem{Kind: string(p.Kind), Reason: p.Reason, Message: p.Message, Since: p.Since}
	}
	return entry
}

// whyShared gives the cause that placement cannot know, in the words of `stowage plan`.
func (d *Duty) whyShared(rules grants.Rules, pod workload.Pod, c grants.Container) string {
	switch spec := d.Pods.Get(pod.UID); {
	case rules.KubeletPinsCPUs:
		return "; the kubelet's static policy gave it no CPUs"
	case rules.WindDown:
		return "; grants are switched off"
	case rules.Mode == config.Off || !rules.Policy.Static:
		return "; cpuManagerPolicy is not static"
	case spec != nil && workload.WhyShared(spec, c.Name) != "":
		return "; " + workload.WhyShared(spec, c.Name)
	}
	return ""
}

// windDownOf returns nil unless the duty winds down.
func windDownOf(view grants.View, left []string) *report.WindDown {
	if !view.Rules.WindDown {
		return nil
	}
	w := &report.WindDown{Grants: []report.KeptGrant{}, Left: left}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			if !c.Kept.CPUs.IsEmpty() || !c.Kept.Mems.IsEmpty() {
				w.Grants = append(w.Grants, report.KeptGrant{Pod: pod.String(), Container: c.Name, CPUs: c.Kept.CPUs, Mems: c.Kept.Mems})
			}
		}
	}
	return w
}
