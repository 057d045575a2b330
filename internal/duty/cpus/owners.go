package cpus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/workload"
)

// ownerNote is where a pod's folder notes that a container's recorded cpusets are not another plugin's.
// The runtime's record can say that only of the sets from the creation. Like a container, a note ends with the boot.
func (f *Files) ownerNote(pod workload.Pod, id string) string {
	return filepath.Join(f.podsDir, element(pod.UID), "%own", element(id))
}

func (f *Files) isNoted(pod workload.Pod, id string) bool {
	_, err := os.Stat(f.ownerNote(pod, id))
	return err == nil
}

// noteOwn comes before the agent gives sets to a container that exists.
func (p *Pinner) noteOwn(pod workload.Pod, id string) {
	note := p.Files.ownerNote(pod, id)
	if p.Files.isNoted(pod, id) {
		return
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(note), 0o755), os.WriteFile(note, nil, 0o644)); err != nil {
		p.Log.Warn("Could not note whose cpuset a container has; a later agent may take it for another plugin's", "pod", pod.String(), "err", err)
	}
}

// noteKubelets notes the cpusets of a static kubelet, which become the agent's if that hands over.
func (p *Pinner) noteKubelets(view grants.View) {
	if !view.Rules.KubeletPinsCPUs || view.Rules.Mode != config.Enforce || view.Rules.Release {
		return
	}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			if c.State == workload.Running {
				p.noteOwn(pod.Pod, c.ID)
			}
		}
	}
}

// noteSets keeps the sets that an update has left in a container's record, for a runtime that forgets them. The
// low-level runtime does not, and applies them again at each update.
func (p *Pinner) noteSets(pod workload.Pod, c workload.Container) {
	if c.Applied == nil || !p.Files.isNoted(pod, c.ID) {
		return
	}
	if err := host.UpdateFile(p.Files.ownerNote(pod, c.ID), fmt.Appendf(nil, "%s\n%s", c.Resources.CPUs, c.Resources.Mems)); err != nil {
		p.Log.Warn("Could not note a container's cpusets", "pod", pod.String(), "err", err)
	}
}

// notedSets returns what noteSets has kept, which may be nothing.
func (f *Files) notedSets(pod workload.Pod, id string) (sets workload.Resources) {
	text, _ := os.ReadFile(f.ownerNote(pod, id))
	cpus, mems, _ := strings.Cut(string(text), "\n")
	sets.CPUs, _ = cpuset.Parse(cpus)
	sets.Mems, _ = cpuset.Parse(mems)
	return sets
}
