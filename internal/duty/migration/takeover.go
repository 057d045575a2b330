package migration

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// kubeVirtLabels select a node for a virtual machine with dedicated CPUs. KubeVirt sets them only beside a static kubelet.
var kubeVirtLabels = []string{"kubevirt.io/cpumanager", "cpumanager"}

// Plan returns the grants that would change hands, and what among the node's pods and settings forbids that.
func (d *Duty) Plan(back bool) (report.Migration, error) {
	s, view := d.Settings.Get(), d.Grants.View()
	node, seen := d.Node.Get()
	switch {
	case !seen || !d.Pods.Live() || !view.Listed:
		return report.Migration{}, errors.New("the agent cannot see the node's pods and containers now")
	case s.Kubelet == nil:
		return report.Migration{}, errors.New("the agent cannot read the kubelet's settings")
	case back:
		return handBack(s, heldIn(view), d.Pods.List()).Migration, nil
	}
	checkpoint, err := s.KubeletGrants(d.Root)
	if err != nil && s.KubeletPinsCPUs() {
		return report.Migration{}, fmt.Errorf("the kubelet's grants are unknown: %w", err)
	}
	return takeOver(s, node, d.Pods.List(), view, checkpoint), nil
}

func takeOver(s *settings.Snapshot, node *corev1.Node, pods []*corev1.Pod, view grants.View, checkpoint kubelet.CPUState) (plan report.Migration) {
	block := func(format string, args ...any) {
		plan.Obstacles = append(plan.Obstacles, fmt.Sprintf(format, args...))
	}
	switch {
	case !s.Config.CPU.Enabled || s.KubeletPinsCPUs() && !s.Policy.Static:
		block("Stowage's file lacks `cpuManagerPolicy: static`, so nothing would hold the grants")
	case s.KubeletPinsMemory() && !s.Policy.Memory.Static:
		block("Stowage's file turns memoryManagerPolicy off, so nothing would keep memory pinned")
	case s.Mode != config.Enforce:
		block("the mode is %s, and must be enforce", s.Mode)
	}
	if slices.ContainsFunc(kubeVirtLabels, func(key string) bool { return node.Labels[key] == "true" }) {
		block("KubeVirt offers dedicated CPUs on this node, which it does only under the kubelet's static policy")
	}
	state, err := placement.New(s.Machine, s.Policy)
	if err != nil {
		block("%v", err)
		return plan
	}
	byUID := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byUID[workload.RuntimeUID(pod)] = pod
	}
	for _, running := range view.Pods {
		pod := byUID[running.UID]
		if pod == nil || running.QoS != workload.Guaranteed {
			continue
		}
		var held []placement.Grant
		for _, c := range running.Containers {
			g := placement.Grant{Container: c.Name, CPUs: checkpoint.Grants[running.UID][c.Name], Mems: c.Grant.Mems}
			if !s.KubeletPinsCPUs() {
				g.CPUs = c.Grant.CPUs
			}
			if s.KubeletPinsMemory() {
				g.Mems = c.Resources.Mems
			}
			if c.State == workload.Running && (!g.CPUs.IsEmpty() || !g.Mems.IsEmpty()) {
				held = append(held, g)
			}
		}
		demand := workload.Demand(workload.Allocated(pod))
		demand.UID = running.UID
		adopted := state.Adopt(demand, held)
		for _, g := range held {
			now := adopted.Grant(g.Container)
			i := slices.IndexFunc(demand.Containers, func(c placement.Container) bool { return c.Name == g.Container })
			if now.CPUs.Equal(g.CPUs) && now.Mems.Equal(g.Mems) && (i < 0 || demand.Containers[i].CPUs == g.CPUs.Len() || !s.Policy.Static) {
				plan.Grants = append(plan.Grants, report.KeptGrant{Pod: running.String(), Container: g.Container, CPUs: g.CPUs, Mems: g.Mems})
			} else {
				block("Stowage would move %s/%s off CPUs %s: give it the kubelet's reservation, and see to the pod's annotations", running.Pod, g.Container, g.CPUs)
			}
		}
	}
	return plan
}
