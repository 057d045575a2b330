package cpus

import (
	"errors"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
)

// rulesOf turns release into enforcing a policy that confines nothing.
func rulesOf(s *settings.Snapshot) grants.Rules {
	rules := grants.Rules{
		Machine: s.Machine, Possible: s.Possible, Policy: s.Policy,
		KubeletPinsCPUs: s.KubeletPinsCPUs(), KubeletPinsMemory: s.KubeletPinsMemory(),
		AllowMove: s.Config.AllowResizeMove, AllowGPUDisruption: s.Config.AllowGPUDisruption,
		Partitions: s.Config.CPUPartitions, AllowIsolated: s.Config.AllowIsolatedCPUs,
	}
	if rules.KubeletPinsCPUs { // which may grant any CPU that it does not reserve itself
		rules.Policy.Reserved = rules.Policy.Reserved.Intersection(kubeletReserved(s))
	}
	switch {
	case s.Mode == config.Release:
		rules.Mode, rules.Release, rules.Policy = config.Enforce, true, placement.Policy{}
	case !s.Config.CPU.Enabled || s.AwaitsNode():
		rules.Mode, rules.WindDown = config.Off, switchedOff(s)
	case s.Mode == config.Observe:
		rules.Mode, rules.WindDown = config.Observe, switchedOff(s)
	default:
		rules.Mode = config.Enforce
	}
	return rules
}

// switchedOff reports whether the operator has stopped the duty from enforcing. An agent that
// does not enforce only because it cannot tell its settings yet must undo nothing.
func switchedOff(s *settings.Snapshot) bool {
	return !s.InDoubt() && (!s.Config.CPU.Enabled || s.Mode == config.Observe)
}

// releases reports whether the cgroups are to be released. An uninstall leaves them alone where they were never Stowage's.
func (d *Duty) releases(s *settings.Snapshot) bool {
	return s.Mode == config.Release && (s.Order != settings.ClusterOrder || d.pinner.Files.EverEnforced() || d.Grants.ViewOf("").Rules.Mode == config.Enforce)
}

// kubeletReserved returns the CPUs that the kubelet never grants, or none if its settings are unknown.
func kubeletReserved(s *settings.Snapshot) cpuset.Set {
	if s.Kubelet == nil {
		return cpuset.Set{}
	}
	reservation, err := config.KubeletReservation(s.Kubelet, s.Machine)
	if err != nil {
		return cpuset.Set{}
	}
	return reservation.CPUs
}

// setRules keeps the grant manager's rules, on the machine as it is now, if the new ones do not fit it.
func (d *Duty) setRules(s *settings.Snapshot) error {
	rules, was := rulesOf(s), d.Grants.ViewOf("").Rules
	if s.Mode == config.Release && !d.releases(s) {
		rules.Mode = config.Off
	}
	fits := s.PolicyErr == nil || s.Mode == config.Release
	// A wind-down goes on until the duty can enforce again.
	rules.WindDown = rules.WindDown || was.WindDown
	if fits {
		return d.pinner.SetRules(rules)
	}
	rules.Policy = was.Policy
	if was.Mode != rules.Mode || d.pinner.SetRules(rules) != nil {
		rules.Mode = config.Off
		return errors.Join(s.PolicyErr, d.pinner.SetRules(rules))
	}
	return s.PolicyErr
}
