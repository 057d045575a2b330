package cpus

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Files keeps the folders that containers have mounted: one for each container of a
// Guaranteed pod, and one that all others share. Each file is replaced whole.
type Files struct {
	dir, sharedDir, podsDir string

	// label lets every container read a file under SELinux, since runtimes relabel only the kubelet's mounts.
	label func(path string)

	mu sync.Mutex
	// written is keyed by folder.
	written map[string]contents
}

type contents struct{ cpus, nodes, mems string }

// NewFiles returns the Files under dir, which must have the same path on the host and belongs on a tmpfs.
func NewFiles(dir string) *Files {
	return &Files{dir: dir, sharedDir: filepath.Join(dir, "shared"), podsDir: filepath.Join(dir, "pods"), written: map[string]contents{}, label: labelForContainers}
}

func (f *Files) dirOf(pod workload.Pod, container string) string {
	if !pod.MayPin() {
		return f.sharedDir
	}
	return filepath.Join(f.podsDir, element(pod.UID), element(container))
}

// element returns one name for a folder. The runtime checks neither UIDs nor names.
func element(name string) string {
	if strings.Trim(name, ".") == "" {
		return "%" + name
	}
	return url.PathEscape(name)
}

// For returns the folder for a new container, which exists unless there is an error.
func (f *Files) For(manager *grants.Manager, pod workload.Pod, container string) (string, error) {
	dir := f.dirOf(pod, container)
	_, err := os.Stat(dir)
	if err == nil && !pod.MayPin() {
		return dir, nil
	}
	if err != nil {
		f.mu.Lock()
		delete(f.written, dir)
		f.mu.Unlock()
	}
	if err := f.Write(manager.ViewOf(pod.UID)); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err != nil {
		return "", err
	}
	return dir, nil
}

// Write brings the shared folder and those of the view's pods up to date.
func (f *Files) Write(view grants.View) error {
	if view = view.InForce(); view.Rules.Mode != config.Enforce || !view.Listed {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	errs := []error{f.write(f.sharedDir, contentsOf(view, placement.Grant{}))}
	for _, pod := range view.Pods {
		if !pod.MayPin() || pod.Resizing {
			continue
		}
		for _, c := range pod.Containers {
			if c.ID != "" {
				errs = append(errs, f.write(f.dirOf(pod.Pod, c.Name), contentsOf(view, c.Grant)))
			}
		}
	}
	return errors.Join(errs...)
}

func contentsOf(view grants.View, g placement.Grant) contents {
	if g.CPUs.IsEmpty() {
		g.CPUs = view.Pool
	}
	if g.Mems.IsEmpty() {
		g.Mems = view.MemoryNodes
	}
	var nodes []int
	for _, node := range view.Rules.Machine.Nodes {
		if node.CPUs.Overlaps(g.CPUs) {
			nodes = append(nodes, node.ID)
		}
	}
	return contents{g.CPUs.String(), cpuset.Of(nodes...).String(), g.Mems.String()}
}

func (f *Files) write(dir string, c contents) error {
	old, known := f.written[dir]
	if old == c {
		return nil
	}
	delete(f.written, dir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f.label(dir)
	// cpus comes last and always, so that one who watches it finds the others current.
	for _, file := range [][3]string{{"mems", c.mems, old.mems}, {"nodes", c.nodes, old.nodes}, {"cpus", c.cpus}} {
		if known && file[1] == file[2] {
			continue
		}
		next := filepath.Join(f.dir, "next")
		if err := os.WriteFile(next, []byte(file[1]+"\n"), 0o644); err != nil {
			return err
		}
		f.label(next)
		if err := os.Rename(next, filepath.Join(dir, file[0])); err != nil {
			return err
		}
	}
	f.written[dir] = c
	return nil
}

// Prune removes the folders of the pods that have ended.
func (f *Files) Prune(manager *grants.Manager) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, err := os.ReadDir(f.podsDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		if view := manager.ViewOf(entry.Name()); !view.Listed || len(view.Pods) > 0 {
			continue
		}
		podDir := filepath.Join(f.podsDir, entry.Name())
		errs = append(errs, os.RemoveAll(podDir))
		for dir := range f.written {
			if filepath.Dir(dir) == podDir {
				delete(f.written, dir)
			}
		}
	}
	return errors.Join(errs...)
}

// labelForContainers fails, without harm, where there is no SELinux or its policy lacks the type.
func labelForContainers(path string) {
	_ = unix.Lsetxattr(path, "security.selinux", []byte("system_u:object_r:container_file_t:s0"), 0)
}
