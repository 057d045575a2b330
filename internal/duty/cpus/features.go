package cpus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// reservationDiffers says which reserved CPUs a static kubelet may grant, or returns "".
func reservationDiffers(s *settings.Snapshot, view grants.View) string {
	both := view.Rules.Policy.Reserved
	open := s.Policy.Reserved.Difference(both)
	switch {
	case !view.Rules.KubeletPinsCPUs || !s.Policy.Options.StrictReservation || open.IsEmpty():
		return ""
	case s.Kubelet == nil:
		return fmt.Sprintf("pods may run on reserved CPUs %s, since the settings of the static kubelet cannot be read and it may grant them", open)
	}
	return fmt.Sprintf("pods may run on reserved CPUs %s, since the static kubelet reserves %s and may grant the others; set reservedSystemCPUs: %q in both",
		open, cmp.Or(kubeletReserved(s).String(), "none"), s.Policy.Reserved.String())
}

// reservationPending names the pods with fixed CPUs that hold reserved ones.
func reservationPending(view grants.View) string {
	const most = 3
	var holders []string
	for _, pod := range view.Pods {
		if slices.ContainsFunc(pod.Containers, func(c grants.Container) bool { return c.Grant.CPUs.Overlaps(view.Withheld) }) {
			holders = append(holders, pod.String())
		}
	}
	if len(holders) > most {
		holders = append(holders[:most], "others")
	}
	return fmt.Sprintf("reserved CPUs %s are still held by pods with fixed CPUs (%s); they are reserved when those restart or end",
		view.Withheld, strings.Join(holders, ", "))
}

func featuresOf(s *settings.Snapshot, view grants.View, v duty.Health) map[report.Feature]report.FeatureStatus {
	finding := func(on bool, needs string, leftToKubelet bool, works string) report.FeatureStatus {
		switch {
		case !s.Config.CPU.Enabled || !on:
			return report.Off("needs " + needs)
		case s.Mode != config.Enforce:
			return report.Off("the mode is " + string(s.Mode))
		case leftToKubelet:
			return report.Off("the kubelet's own static policy is on")
		case v == duty.Starting:
			return report.Unknown()
		case !v.Ready:
			return report.Failing(v.Reason, v.Message)
		}
		return report.Working(works)
	}
	c, rules := s.Config.CPU, view.Rules
	through := "through NRI"
	if v.Reason == "NoNRI" {
		through = "through the CRI, just after the runtime has acted"
	}
	topology := cmp.Or(c.TopologyManagerPolicy, placement.TopologyNone)
	findings := map[report.Feature]report.FeatureStatus{
		report.StrictReservation: finding(c.CPUManagerPolicyOptions.Placement().StrictReservation, "the option strict-cpu-reservation",
			false, "no pod runs on CPUs "+s.Reservation.CPUs.String()),
		report.ExclusiveCPUs:   finding(c.Static(), "cpuManagerPolicy: static", rules.KubeletPinsCPUs, "CPUs are granted "+through),
		report.ExclusiveResize: finding(c.Static(), "cpuManagerPolicy: static", rules.KubeletPinsCPUs, "grants follow a resize "+through),
		report.MemoryPinning:   finding(c.MemoryManagerPolicy == "Static", "memoryManagerPolicy: Static", rules.KubeletPinsMemory, "memory is pinned "+through),
		report.NUMAAlignment: finding(topology != placement.TopologyNone && (c.Static() || c.MemoryManagerPolicy == "Static"),
			"a topologyManagerPolicy, with a static CPU or memory policy", rules.KubeletPinsCPUs, "the policy is "+string(topology)),
	}
	withdraw := func(feature report.Feature, reason, message string) {
		if findings[feature].State == report.StateWorking {
			findings[feature] = report.Failing(reason, message)
		}
	}
	if view.CgroupV1 && rules.KubeletPinsCPUs {
		withdraw(report.StrictReservation, "CgroupV1", noFence)
	}
	if differs := reservationDiffers(s, view); differs != "" {
		withdraw(report.StrictReservation, "ReservationDiffers", differs)
	}
	if !view.Withheld.IsEmpty() {
		withdraw(report.StrictReservation, "ReservationPending", reservationPending(view))
	}
	if v.Reason == "NoNRI" && topology != placement.TopologyBestEffort {
		withdraw(report.NUMAAlignment, v.Reason, "the policy "+string(topology)+
			" must refuse a pod that cannot be aligned, which takes NRI; such a pod runs in the shared pool. Enable NRI in the runtime, or use best-effort")
	}
	return findings
}
