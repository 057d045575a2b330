package cpus

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// checkKernel requires that the pool and the grants divide the CPUs that are online
// and not reserved, and that every process has exactly its grant or the pool.
func (c *chaos) checkKernel() {
	view := c.Grants.View()
	if len(view.Pods) != len(c.Pods) {
		c.t.Errorf("the grant manager has %d pods, the node %d", len(view.Pods), len(c.Pods))
		return
	}
	var granted cpuset.Set
	for _, pod := range view.Pods {
		own := c.checkPod(view, pod)
		if granted.Overlaps(own) {
			c.t.Errorf("%s holds %s, and others hold %s", pod.Name, own, granted)
		}
		granted = granted.Union(own)
	}
	usable := c.rules.Machine.Online.Difference(c.rules.Policy.Reserved)
	if view.Pool.IsEmpty() || view.Pool.Overlaps(granted) || !view.Pool.Union(granted).Equal(usable) {
		c.t.Errorf("the pool %s and the grants %s do not divide %s", view.Pool, granted, usable)
	}
}

func (c *chaos) checkPod(view grants.View, pod grants.Pod) (own cpuset.Set) {
	p := c.Pods[pod.UID]
	c.expect(p, "", view.Pool.String())
	var busy cpuset.Set
	var seen, missing int
	for _, x := range pod.Containers {
		r, cpus := p.Latest(x.Name), x.Grant.CPUs
		own = own.Union(cpus)
		if r != nil && r.Succeeded && len(p.Running()) > 0 && !cpus.IsEmpty() {
			c.t.Errorf("%s/%s has finished and holds %s", p.Name, x.Name, cpus)
		}
		if r == nil || r.State != workload.Running {
			missing += int(p.SpecOf(x.Name).Resources.Limits.Cpu().Value())
			continue
		}
		seen++
		if wants := r.Resources.WholeCPUs(); p.QoS == guaranteed && cpus.Len() != wants {
			missing += wants - cpus.Len()
			if x.Problem == nil || cpus.Len() > wants {
				c.t.Errorf("%s/%s wants %d CPUs and holds %s without a reason", p.Name, x.Name, wants, cpus)
			}
		}
		if cpus.IsEmpty() {
			cpus = view.Pool
		} else if busy.Overlaps(cpus) || !r.Resources.CPUs.Equal(cpus) {
			c.t.Errorf("%s/%s holds %s, the runtime records %s, and its siblings hold %s", p.Name, x.Name, cpus, r.Resources.CPUs, busy)
		}
		busy = busy.Union(x.Grant.CPUs)
		c.expect(p, x.Name, cpus.String())
		c.checkQuota(p, r, !x.Grant.CPUs.IsEmpty())
		if text, err := os.ReadFile(filepath.Join(c.Files.dirOf(p.Pod, x.Name), "cpus")); string(text) != cpus.String()+"\n" {
			c.t.Errorf("%s/%s runs on %s, and its file says %q (%v)", p.Name, x.Name, cpus, text, err)
		}
	}
	if seen != len(p.Running()) {
		c.t.Errorf("%s runs %d containers, and the grant manager has %d of them", p.Name, len(p.Running()), seen)
	}
	// Without alignment, numbers alone say whether there is room.
	if whole := seen == len(p.Spec.Spec.Containers) && len(p.Spec.Spec.InitContainers) == 0; whole &&
		c.rules.Policy.Topology.Policy == placement.TopologyNone && missing > 0 && missing < view.Pool.Len() {
		c.t.Errorf("%s lacks %d CPUs beside the pool %s", p.Name, missing, view.Pool)
	}
	return own
}

// checkQuota requires that a container is throttled unless it has exclusive CPUs.
func (c *chaos) checkQuota(p *nodetest.Pod, r *nodetest.Run, exclusive bool) {
	want := r.Resources.Quota
	if exclusive {
		want = 0
	}
	if have := c.Quota(c.LeafDir(p, r.ID)); have != want {
		c.t.Errorf("%s/%s has the quota %d, want %d", p.UID, r.Name, have, want)
	}
}

// narrowSets returns what the kernel gives to each container that is not in the pool, by ID.
func (c *chaos) narrowSets() map[string]cpuset.Set {
	all := map[string]cpuset.Set{}
	for _, p := range c.Pods {
		for _, r := range p.Running() {
			if cpus := c.CPUs(p, r.Name); !cpus.Equal(c.CPUs(p, "")) {
				all[r.ID] = cpus
			}
		}
	}
	return all
}

// runningGrants is narrowSets for the containers that have all their CPUs.
func (c *chaos) runningGrants() map[string]cpuset.Set {
	all := c.narrowSets()
	for _, p := range c.Pods {
		for _, r := range p.Running() {
			if all[r.ID].Len() != r.Resources.WholeCPUs() {
				delete(all, r.ID)
			}
		}
	}
	return all
}

// checkUnmoved allows a grant to change only if it was resized or lost a CPU.
func (c *chaos) checkUnmoved(before map[string]cpuset.Set) {
	for _, p := range c.Pods {
		for _, r := range p.Running() {
			was, ok := before[r.ID]
			if now := c.CPUs(p, r.Name); ok && !c.resized[r.ID] && !was.Overlaps(c.lost) && !now.Equal(was) {
				c.t.Errorf("the valid grant of %s/%s moved from %s to %s", p.Name, r.Name, was, now)
			}
		}
	}
}

func (c *chaos) picture() string {
	var parts []string
	for _, pod := range c.Grants.View().Pods {
		for _, x := range pod.Containers {
			if !x.Grant.CPUs.IsEmpty() {
				parts = append(parts, fmt.Sprintf("%s/%s=%s", pod.UID, x.Name, x.Grant.CPUs))
			}
		}
	}
	return strings.Join(parts, " ")
}

// checkPartitions requires that the kernel has never warned, that each running grant is a partition
// unless its pod's shape forbids that, and that the host has every other CPU.
func (c *chaos) checkPartitions() {
	if c.Kernel.Warnings() > 0 || c.Systemd.NotUnits.Load() > 0 {
		c.t.Errorf("the kernel has warned %d times, and systemd was asked about %d folders that are no units", c.Kernel.Warnings(), c.Systemd.NotUnits.Load())
	}
	if !c.Writer.CanPartition() {
		return
	}
	host := c.rules.Machine.Online
	view := c.Grants.View().InForce()
	for _, pod := range view.Pods {
		for _, x := range pod.Containers {
			want := x.Grant.CPUs
			if x.State != workload.Running || pod.NoPartitions != "" || view.Rules.Mode != config.Enforce {
				want = cpuset.Set{}
			}
			if p := c.Pods[pod.UID]; p != nil && !c.Kernel.Partition(c.LeafDir(p, x.ID)).Equal(want) {
				c.t.Errorf("%s/%s has the partition %s, want %s: %+v", pod.Name, x.Name, c.Kernel.Partition(c.LeafDir(p, x.ID)), want, c.Writer.Partitions()[x.ID])
			}
			host = host.Difference(want)
		}
	}
	if !c.Kernel.HostCPUs().Equal(host) {
		c.t.Errorf("the host has CPUs %s, want %s", c.Kernel.HostCPUs(), host)
	}
}
