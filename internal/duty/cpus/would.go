package cpus

import (
	"fmt"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// wouldPlace returns what enforcing would change, in words that complete "It would".
func wouldPlace(s *settings.Snapshot, view grants.View, evictable func(uid string) bool) (would []string) {
	if view.Rules.Mode != config.Observe {
		return nil
	}
	if policy := view.Rules.Policy; policy.Options.StrictReservation && !policy.Reserved.IsEmpty() {
		would = append(would, fmt.Sprintf("keep all pods off CPUs %s", policy.Reserved))
	}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			name := pod.String() + "/" + c.Name
			if !c.Grant.CPUs.IsEmpty() {
				would = append(would, fmt.Sprintf("give %s CPUs %s", name, c.Grant.CPUs))
			}
			if !c.Grant.Mems.IsEmpty() {
				would = append(would, fmt.Sprintf("keep the memory of %s on NUMA nodes %s", name, c.Grant.Mems))
			}
			if c.Problem == nil {
				continue
			}
			// Enforcing never stops a container that runs.
			fate := "refuse a new pod like it"
			if timeout := s.Config.PlacementTimeout.Duration; timeout > 0 && evictable(pod.UID) {
				fate += fmt.Sprintf(" and evict that after %s", timeout)
			}
			would = append(would, fmt.Sprintf("leave %s running without what it asks for, but %s", name, fate))
		}
	}
	return would
}

func trialOf(view grants.View) (changes []report.GrantChange) {
	if view.Rules.Mode != config.Observe {
		return nil
	}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			change := report.GrantChange{Pod: pod.String(), Container: c.Name, CPUs: c.Grant.CPUs}
			if recorded := c.Resources.CPUs; !view.Rules.Machine.Online.IsSubsetOf(recorded) {
				change.From = recorded
			}
			if c.Problem != nil {
				change.Lacks = c.Problem.Message
			}
			if c.State == workload.Running && (change.Lacks != "" || !change.CPUs.IsEmpty() && !change.CPUs.Equal(change.From)) {
				changes = append(changes, change)
			}
		}
	}
	return changes
}
