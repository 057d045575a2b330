package grants

import (
	"fmt"
	"maps"
	"slices"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/workload"
)

// partitions returns the grants of p's running containers that are to be cpuset partitions.
func (m *Manager) partitions(p *pod) (all []cgroup.Partition) {
	if !m.rules.Partitions || m.whyNoPartitions(p) != "" {
		return nil
	}
	held := m.inForce(p)
	for name, c := range p.containers {
		cpus := held.Grant(name).CPUs
		// A partition overrules the cpuset, so it moves only once the runtime has made the resize.
		if r := p.resize; r != nil && r.container == name && !cpus.IsEmpty() {
			cpus = r.before.Grant(name).CPUs
		}
		if c.State == workload.Running && !cpus.IsEmpty() {
			// The kernel balances no load on isolcpus, and refuses a partition that would.
			isolated := cpus.IsSubsetOf(m.rules.Machine.Isolated) || m.rules.AllowIsolated && workload.TuningOf(p.annotations).Isolated
			all = append(all, cgroup.Partition{ID: c.ID, CPUs: cpus, Isolated: isolated})
		}
	}
	return all
}

// whyNoPartitions says what makes partitions unsafe in p, or returns "". The runtime writes a container's
// recorded cpuset again at any update, with or without the agent. If that overlaps a sibling's
// partition, the kernel invalidates the partition and does not give its CPUs back.
func (m *Manager) whyNoPartitions(p *pod) string {
	held := m.inForce(p)
	for _, name := range slices.Sorted(maps.Keys(p.containers)) {
		c, own := p.containers[name], held.Grant(name).CPUs
		if !c.live() {
			continue
		}
		if c.Applied != nil && workload.TunedByCRIO(p.annotations) {
			return "CRI-O's own hooks act on its annotations"
		}
		recorded := c.Resources.CPUs
		if own.IsEmpty() && !c.foreign && !recorded.IsEmpty() { // which a correction widens
			recorded = m.rules.Possible
		}
		for _, g := range held.Grants {
			if g.Container != name && p.containers[g.Container].live() && recorded.Overlaps(g.CPUs) {
				return fmt.Sprintf("the runtime's record of container %s has a cpuset that overlaps another's grant; restart %[1]s", name)
			}
		}
	}
	return ""
}
