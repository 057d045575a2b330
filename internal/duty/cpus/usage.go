package cpus

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/settings"
)

// usage sets the gauges, and returns what is free on each NUMA node, or nil if that is unknown.
func (d *Duty) usage(s *settings.Snapshot, view grants.View) *duty.Topology {
	state := d.Grants.State()
	d.metrics.count(s, view, state)
	if state == nil || view.Rules.Mode != config.Enforce {
		// Nothing is granted, so all is free that a wind-down does not keep.
		state, _ = placement.New(s.Machine, placement.Policy{Reserved: s.Reservation.CPUs})
	}
	// Where the kubelet grants, the grant manager would show every CPU as free.
	if state == nil || !view.Listed || view.Rules.KubeletPinsCPUs || view.Rules.KubeletPinsMemory {
		d.metrics.countFree(nil)
		return nil
	}
	nodes := state.Nodes()
	for i := range nodes {
		if !view.KeptPool.IsEmpty() {
			nodes[i].FreeCPUs = nodes[i].FreeCPUs.Intersection(view.KeptPool)
		}
	}
	d.metrics.countFree(nodes)
	topology := duty.Topology{Policy: string(placement.TopologyNone), Scope: s.Config.TopologyManagerScope}
	if view.Rules.Mode == config.Enforce {
		topology.Policy = string(cmp.Or(view.Rules.Policy.Topology.Policy, placement.TopologyNone))
	}
	for _, usage := range nodes {
		topology.Zones = append(topology.Zones, zoneOf(s, usage))
	}
	topology.Pods = fingerprinted(d.Pods.List())
	return &topology
}

// fingerprinted returns the pods that the scheduler plugin expects the object to cover: all but Pending ones, finished ones too.
func fingerprinted(pods []*corev1.Pod) (names []types.NamespacedName) {
	for _, pod := range pods {
		if pod.Status.Phase != corev1.PodPending {
			names = append(names, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	slices.SortFunc(names, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return names
}

func zoneOf(s *settings.Snapshot, usage placement.NodeUsage) duty.Zone {
	zone := duty.Zone{
		Node:      usage.ID,
		CPUs:      duty.Amount{Capacity: int64(usage.CPUs.Len()), Allocatable: int64(usage.AllocatableCPUs.Len()), Available: int64(usage.FreeCPUs.Len())},
		HugePages: map[int64]duty.Amount{},
	}
	for _, node := range s.Machine.Nodes {
		if node.ID == usage.ID {
			zone.Distances = node.Distances
		}
	}
	for _, m := range usage.Memory {
		amount := duty.Amount{Capacity: m.CapacityBytes, Allocatable: m.AllocatableBytes, Available: m.FreeBytes}
		if m.PageBytes == 0 {
			zone.Memory = amount
		} else {
			zone.HugePages[m.PageBytes] = amount
		}
	}
	return zone
}
