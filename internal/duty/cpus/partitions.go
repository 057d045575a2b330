package cpus

import (
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// partitionFeature follows granting, the status of exclusive CPUs.
func (d *Duty) partitionFeature(s *settings.Snapshot, granting report.FeatureStatus) report.FeatureStatus {
	switch writer := d.pinner.Writer; {
	case !s.Config.CPUPartitions:
		return report.Off("cpuPartitions is false")
	case granting.State != report.StateWorking:
		return granting
	case !writer.CanPartition():
		reason := "KernelTooOld"
		if writer.Tree().CgroupVersion() == 1 {
			reason = "CgroupV1"
		}
		return report.FeatureStatus{State: report.StateOff, Reason: reason, Message: lacksPartitions}
	}
	for _, state := range d.pinner.Writer.Partitions() {
		if state.Refused {
			return report.Failing("PartitionRefused", "a grant is no partition, so the host's processes may run on it; `stowage status` says which and why")
		}
	}
	return report.Working("the kernel keeps every other cgroup off each grant")
}

const lacksPartitions = "partitions need cgroup v2 and Linux 6.7, so a grant keeps only other pods off its CPUs"

// partitionOf returns the type of a grant's partition, or else why it has none.
func (d *Duty) partitionOf(rules grants.Rules, pod grants.Pod, c grants.Container) (kind, whyNot string) {
	switch writer := d.pinner.Writer; {
	case c.Grant.CPUs.IsEmpty() || c.State != workload.Running || rules.Mode != config.Enforce || rules.KubeletPinsCPUs:
		return "", ""
	case !rules.Partitions:
		return "", "cpuPartitions is false"
	case !writer.CanPartition():
		return "", lacksPartitions
	case pod.NoPartitions != "":
		return "", pod.NoPartitions
	}
	state := d.pinner.Writer.Partitions()[c.ID]
	return state.Type, state.Why
}
