package limits

import (
	"context"
	"fmt"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
)

// claim is what exclusive CPUs mean for a cgroup's quota. A pod has the highest of its containers'.
type claim uint8

const (
	neverExclusive claim = iota
	// wasExclusive may still have a quota that the agent lifted.
	wasExclusive
	exclusive
)

// claimOf needs no memory of past lifts: the runtime never forgets that a container had a cpuset,
// and a quota is lifted only once it knows of one.
func (v *podCheck) claimOf(c *grants.Container) claim {
	switch {
	case !v.pod.MayPin():
		return neverExclusive
	case v.rules.KubeletPinsCPUs: // and lifts the quotas of its grants
		return neverExclusive
	case !c.Grant.CPUs.IsEmpty() && c.Resources.CPUs.IsEmpty() && !c.Devices.HookedGPU && v.grantMode == config.Enforce:
		return wasExclusive
	case !c.Grant.CPUs.IsEmpty():
		return exclusive
	case !c.Resources.CPUs.IsEmpty() && !c.Foreign:
		return wasExclusive
	case (c.Devices.HookedGPU || v.settings.Mode == config.Release || v.rules.WindDown) && c.Resources.WholeCPUs() > 0: // its grant may never have reached the runtime
		return wasExclusive
	}
	return neverExclusive
}

func (v *podCheck) podClaim() claim {
	highest, mixed := neverExclusive, false
	for i := range v.pod.Containers {
		c := &v.pod.Containers[i]
		claim := v.claimOf(c)
		if asked, _ := v.asked.container(c.Name); asked.done {
			claim = min(claim, wasExclusive)
		} else if claim != exclusive && c.Resources.Quota > 0 {
			mixed = true
		}
		highest = max(highest, claim)
	}
	// The kubelet takes any quota for a rise from none, and so writes the pod's before its
	// containers'. Cgroup v1 refuses one below a container's, which would block a shrink for good.
	if mixed && v.dir.IsV1() {
		return min(highest, wasExclusive)
	}
	return highest
}

// quotaPeriod returns the kubelet's period, and false if it may have left the pod without its quota.
func (v *podCheck) quotaPeriod() (period uint64, enforced bool) {
	if v.rules.KubeletPinsCPUs && v.pod.QoS == workload.Guaranteed {
		return 0, false
	}
	for _, c := range v.pod.Containers {
		if asked, _ := v.asked.container(c.Name); c.ID != "" && asked.cpuLimit > 0 {
			if c.Resources.Quota <= 0 {
				return 0, false
			}
			period = c.Resources.Period
		}
	}
	return period, period != 0 || v.asked.pod.cpuLimit == 0
}

// compareQuota tells the agent's own lifts from drift. trusted says that g's quota is the right one.
func (v *podCheck) compareQuota(found *comparison, g group, have cgroup.Bandwidth, claim claim, trusted bool) {
	granted := g.bandwidth()
	want := granted
	if claim == exclusive {
		want = granted.Lifted()
	}
	switch {
	case want.Allows(have):
	case claim == exclusive && granted.Allows(have):
		found.add(g, QuotaLifted, have.String(), cgroup.QuotaValue(want))
	case claim == wasExclusive && !have.Limited():
		if v.grantMode != config.Off { // which leaves grants as they are
			found.add(g, QuotaRestored, have.String(), v.quotaFor(want))
		}
	case !trusted || !v.settings.Check:
	case claim == exclusive && v.grantMode == config.Enforce:
		found.addOwn(g, have.String(), v.quotaFor(want))
	default:
		found.add(g, Drift, have.String(), v.quotaFor(want))
	}
}

// comparePodQuota lifts a quota only once the pod's status shows it, and puts it back until it does.
func (v *podCheck) comparePodQuota(found *comparison, g group, have cgroup.Bandwidth, trusted bool) {
	claim := v.podClaim()
	switch {
	case trusted:
		if claim == exclusive && !v.asked.shows(g.bandwidth()) {
			claim = wasExclusive
		}
		v.compareQuota(found, g, have, claim, true)
	// A resize can stay deferred for days. One that is being applied writes the quota at each try.
	case claim == exclusive && have.Limited() && v.asked.shows(have) && !inProgress(v.asked.spec):
		found.add(g, QuotaLifted, have.String(), cgroup.QuotaValue(have.Lifted()))
	}
}

func (v *podCheck) quotaFor(b cgroup.Bandwidth) cgroup.Value {
	if v.writer.Tree().Systemd() {
		b = b.Rounded()
	}
	return cgroup.QuotaValue(b)
}

// setQuota lifts or restores a quota.
func (v *podCheck) setQuota(ctx context.Context, d difference) {
	if v.grantMode != config.Enforce {
		v.addFinding(d.kind, d.container, cgroup.CPUMax, fmt.Sprintf("%s is %s and would become %s", d.name(), d.have, d.want.Text))
		return
	}
	switch err := v.write(ctx, d); {
	case err == nil:
		v.Notify(Notice{Finding: Finding{d.kind, v.pod.Pod, d.container, cgroup.CPUMax, fmt.Sprintf("%s was %s and is %s", d.name(), d.have, d.want.Text)}})
	case !cgroup.Vanished(err):
		v.addFinding(Drift, d.container, cgroup.CPUMax, fmt.Sprintf("%s is %s, not %s: %v", d.name(), d.have, d.want.Text, err))
	}
}
