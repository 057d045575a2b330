package migration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	checkpoint "stowage.dev/stowage/internal/kubelet/state"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/numa"
)

// handedBack is the grants as a static kubelet would hold them.
type handedBack struct {
	report.Migration
	cpus   kubelet.CPUState
	memory checkpoint.MemoryManagerCheckpoint
}

// WriteCheckpoints keeps the present grants where the kubelet's unit finds them, should its policies come back with no agent running.
func (d *Duty) WriteCheckpoints() error {
	d.writing.Lock()
	defer d.writing.Unlock()
	s := d.Settings.Get()
	if !s.Migrated || s.Kubelet == nil || s.Kubelet.Config.Pins() || !d.Pods.Synced() {
		return nil
	}
	view := d.Grants.View()
	if view.Rules.KubeletPinsCPUs || view.Rules.KubeletPinsMemory || !view.Listed {
		return nil
	}
	back := handBack(s, heldIn(view), d.Pods.List())
	cpus, _ := json.Marshal(back.cpus) // plain numbers and strings cannot fail
	memory := back.memory.Marshal()
	return errors.Join(os.MkdirAll(d.HandBackDir, 0o700),
		host.UpdateFile(filepath.Join(d.HandBackDir, kubelet.CPUCheckpoint), cpus), host.UpdateFile(filepath.Join(d.HandBackDir, kubelet.MemoryCheckpoint), memory))
}

// heldIn returns what each pod really holds, by UID, which under observe is only what a wind-down keeps.
func heldIn(view grants.View) map[string]placement.Placement {
	held := map[string]placement.Placement{}
	if view = view.InForce(); view.Rules.Mode != config.Enforce {
		return held
	}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			g := placement.Grant{Container: c.Name, CPUs: c.Grant.CPUs, Mems: c.Grant.Mems}
			if !g.CPUs.IsEmpty() || !g.Mems.IsEmpty() {
				held[pod.UID] = placement.Placement{Grants: append(held[pod.UID].Grants, g)}
			}
		}
	}
	return held
}

// handBack admits the pods as the kubelet would under the settings that it had.
// Its checkpoints cover finished init containers too, which the kubelet would otherwise place afresh.
func handBack(s *settings.Snapshot, held map[string]placement.Placement, pods []*corev1.Pod) (back handedBack) {
	block := func(format string, args ...any) {
		back.Obstacles = append(back.Obstacles, fmt.Sprintf(format, args...))
	}
	policy, err := config.KubeletPolicy(s.Kubelet, s.Machine)
	var state *placement.State
	if err == nil {
		state, err = placement.New(s.Machine, policy)
	}
	if err != nil {
		block("the kubelet's own settings do not fit the machine: %v", err)
		return back
	}
	pods = slices.DeleteFunc(slices.Clone(pods), admission.Ended)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	demands := make([]placement.Pod, len(pods))
	for i, pod := range pods {
		demands[i] = kubeletsDemand(pod, policy)
		state.Adopt(demands[i], held[demands[i].UID].Grants)
	}
	back.cpus = kubelet.CPUState{Policy: "static", Grants: map[string]map[string]cpuset.Set{}}
	back.memory = kubelet.NewMemoryState(s.Machine, s.Kubelet.Config)
	for i, demand := range demands {
		name := pods[i].Namespace + "/" + pods[i].Name
		placed, err := state.Place(demand)
		if err == nil {
			err = checkAlignment(state, policy, s.Machine, demand, placed)
		}
		if err != nil {
			block("the kubelet would fail the pod %s (%v)", name, err)
			placed, _ = state.Placement(demand.UID)
		}
		for j, g := range placed.Grants {
			switch was := held[demand.UID].Grant(g.Container); {
			case !was.CPUs.IsEmpty() && !was.CPUs.Equal(g.CPUs) && policy.Static:
				block("the kubelet would move %s/%s off CPUs %s", name, g.Container, was.CPUs)
			case !was.CPUs.IsEmpty() || !was.Mems.IsEmpty():
				back.Grants = append(back.Grants, report.KeptGrant{Pod: name, Container: g.Container, CPUs: was.CPUs, Mems: was.Mems})
			}
			back.add(demand.UID, demand.Containers[j], g)
		}
	}
	back.cpus.Shared = state.Allowed().Difference(state.Exclusive())
	return back
}

// kubeletsDemand knows none of Stowage's annotations, and no init container that has finished.
func kubeletsDemand(pod *corev1.Pod, policy placement.Policy) placement.Pod {
	plain := *workload.Allocated(pod)
	plain.Annotations = nil
	demand := workload.Demand(&plain)
	demand.UID = workload.RuntimeUID(pod)
	for i, c := range demand.Containers {
		if demand.Containers[i] = (placement.Container{Name: c.Name, Role: c.Role}); policy.Static {
			demand.Containers[i].CPUs = c.CPUs
		}
		if policy.Memory.Static {
			demand.Containers[i].Memory = c.Memory
		}
	}
	return demand
}

// checkAlignment refuses grants that a strict topology policy of the kubelet's would not have made.
func checkAlignment(state *placement.State, policy placement.Policy, machine *numa.Machine, demand placement.Pod, placed placement.Placement) error {
	fresh, err := state.Empty().Place(demand)
	if topology := policy.Topology.Policy; err != nil || topology != placement.TopologyRestricted && topology != placement.TopologySingleNode {
		return err
	}
	width := func(cpus cpuset.Set) (nodes int) {
		for _, node := range machine.Nodes {
			nodes += min(node.CPUs.Intersection(cpus).Len(), 1)
		}
		return nodes
	}
	if policy.Topology.PodScope && width(placed.CPUs()) > width(fresh.CPUs()) ||
		slices.ContainsFunc(placed.Grants, func(g placement.Grant) bool { return width(g.CPUs) > width(fresh.Grant(g.Container).CPUs) }) {
		return fmt.Errorf("its CPUs %s span more NUMA nodes than the policy %s allows", placed.CPUs(), policy.Topology.Policy)
	}
	return nil
}

func (b *handedBack) add(uid string, c placement.Container, g placement.Grant) {
	if !g.CPUs.IsEmpty() {
		if b.cpus.Grants[uid] == nil {
			b.cpus.Grants[uid] = map[string]cpuset.Set{}
		}
		b.cpus.Grants[uid][c.Name] = g.CPUs
	}
	for _, memory := range c.Memory {
		// The containers after an init container have taken its memory over.
		if c.Role == placement.Init {
			memory.Bytes = 0
		}
		if !g.Mems.IsEmpty() {
			b.memory.Add(uid, c.Name, checkpoint.Block{NUMAAffinity: slices.Collect(g.Mems.All()), Type: kubelet.MemoryKind(memory.PageBytes), Size: uint64(memory.Bytes)})
		}
	}
}
