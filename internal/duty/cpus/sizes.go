package cpus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/workload"
)

func (f *Files) sizeNote(pod workload.Pod, container string) string {
	return filepath.Join(f.podsDir, element(pod.UID), "%size", element(container))
}

// noteSizes keeps the size of each container whose runtime forgets resizes. The pod's spec may have moved on, or be gone, by then.
func (p *Pinner) noteSizes(view grants.View) {
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			if c.Applied == nil || c.State != workload.Running || !pod.MayPin() {
				continue
			}
			note, r := p.Files.sizeNote(pod.Pod, c.Name), c.Resources
			if err := errors.Join(os.MkdirAll(filepath.Dir(note), 0o755), host.UpdateFile(note, fmt.Appendln(nil, c.ID, r.Shares, r.Quota, r.Period, r.MemoryLimit))); err != nil {
				p.Log.Warn("Could not note a container's size", "pod", pod.String(), "err", err)
			}
		}
	}
}

// notedSize returns what noteSizes has kept of this run of a container, which may be nothing.
func (f *Files) notedSize(pod workload.Pod, c workload.Container) (r workload.Resources) {
	var id string
	text, _ := os.ReadFile(f.sizeNote(pod, c.Name))
	if _, err := fmt.Sscan(string(text), &id, &r.Shares, &r.Quota, &r.Period, &r.MemoryLimit); err != nil || id != c.ID {
		return workload.Resources{}
	}
	return r
}
