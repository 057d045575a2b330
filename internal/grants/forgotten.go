package grants

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/workload"
)

// actualSize returns c's record with the size that its cgroup confirms. CRI-O keeps updates in memory, and
// after a restart reports the size from the creation. A size counts only if both the kernel and a second
// witness have it, since a value in the kernel alone may be drift.
func (m *Manager) actualSize(p *pod, known *container, c workload.Container) workload.Resources {
	record, applied := c.Resources, c.Applied
	if applied == nil {
		return record
	}
	witnesses := []workload.Resources{record}
	if known != nil && known.ID == c.ID {
		witnesses = append(witnesses, known.Resources)
	}
	if applied.Noted.Shares > 0 {
		witnesses = append(witnesses, applied.Noted)
	}
	if spec := m.spec(p.UID); spec != nil {
		witnesses = append(witnesses, acceptedSize(spec, c.Name, record))
	}
	if i := slices.IndexFunc(witnesses, func(r workload.Resources) bool { return cgroup.InPages(r.MemoryLimit) == applied.MemoryLimit }); i >= 0 {
		record.MemoryLimit = witnesses[i].MemoryLimit
	}
	// Without the API, a Guaranteed container's quota or cpuset is the second witness of its weight.
	switch period := cmp.Or(record.Period, cgroup.DefaultPeriod); {
	case !p.MayPin():
	case applied.Quota > 0:
		witnesses = append(witnesses, withCPUs(record, applied.Quota*1000/int64(period)))
	default:
		witnesses = append(witnesses, withCPUs(record, int64(c.LeafCPUs.Len())*1000))
	}
	if i := slices.IndexFunc(witnesses, func(r workload.Resources) bool { return confirms(*applied, r) }); i >= 0 {
		record.Shares, record.Quota = witnesses[i].Shares, witnesses[i].Quota
	}
	return record
}

// confirms reports whether a cgroup has r's CPU size, under any runtime's formula and with or without its quota.
func confirms(applied workload.Applied, r workload.Resources) bool {
	period := cmp.Or(r.Period, cgroup.DefaultPeriod)
	return slices.Contains([]uint64{r.Shares, cgroup.LinearWeight(r.Shares), cgroup.CurvedWeight(r.Shares)}, applied.Weight) &&
		(applied.Quota <= 0 || cgroup.Bandwidth{Quota: r.Quota, Period: period}.Allows(cgroup.Bandwidth{Quota: applied.Quota, Period: period}))
}

// withCPUs returns r with the CPU size of a Guaranteed container.
func withCPUs(r workload.Resources, milliCPU int64) workload.Resources {
	if r.Shares = cgroup.SharesOf(milliCPU); r.Quota > 0 { // a kubelet may set no quotas
		r.Quota = cgroup.BandwidthOf(milliCPU, r.Period).Quota
	}
	return r
}

// acceptedSize returns r with the size that a pod's status gives for a container, or else its spec.
func acceptedSize(spec *corev1.Pod, name string, r workload.Resources) workload.Resources {
	var size corev1.ResourceRequirements
	for _, c := range slices.Concat(spec.Spec.InitContainers, spec.Spec.Containers) {
		if c.Name == name {
			size = c.Resources
		}
	}
	for _, status := range slices.Concat(spec.Status.InitContainerStatuses, spec.Status.ContainerStatuses) {
		if status.Name == name && status.Resources != nil {
			size = *status.Resources
		}
	}
	r = withCPUs(r, size.Limits.Cpu().MilliValue())
	r.Shares, r.MemoryLimit = cgroup.SharesOf(size.Requests.Cpu().MilliValue()), size.Limits.Memory().Value()
	return r
}
