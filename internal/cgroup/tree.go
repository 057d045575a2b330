// Package cgroup reads the kubelet's cgroups, of either version, and is the only writer of them and of their systemd units.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"stowage.dev/stowage/internal/workload"
)

// Tree locates the kubelet's cgroups.
type Tree struct {
	files Files
	// mount is the top of the hierarchy, and root is kubepods.
	mount, root string
	// stem begins every slice name below root. It is empty under the cgroupfs driver.
	stem string
	// controllers holds a folder for each controller of cgroup v1. It is empty on v2.
	controllers string
}

// FindTree returns the tree below the kubelet's cgroupRoot, whichever driver made it.
func FindTree(mount, cgroupRoot string) (*Tree, error) {
	top := Tree{files: kernel{}, mount: filepath.Clean(mount), root: mount}
	if _, err := os.Stat(filepath.Join(mount, "cgroup.controllers")); err != nil {
		if top = (Tree{files: kernel{}, root: filepath.Join(mount, "cpuset"), controllers: filepath.Clean(mount)}); !exists(top.root) {
			return nil, fmt.Errorf("no cgroups with the cpuset controller at %s; mount the host's /sys/fs/cgroup there: %w", mount, err)
		}
	}
	plain, sliced := new(top), new(top)
	for name := range strings.SplitSeq(cgroupRoot+"/kubepods", "/") {
		if name = strings.TrimSuffix(name, ".slice"); name != "" {
			plain.root, sliced.root = plain.child(plain.root, name), filepath.Join(sliced.root, sliced.stem+escape(name)+".slice")
			sliced.stem += escape(name) + "-"
		}
	}
	// A change of driver leaves the other's tree behind until the next boot.
	slicedPods, slicedErr := sliced.Pods()
	plainPods, plainErr := plain.Pods()
	switch {
	case slicedErr != nil && plainErr != nil:
		return nil, fmt.Errorf("found neither %s nor %s; the kubelet must run with cgroupsPerQOS", sliced.root, plain.root)
	case slicedErr != nil || len(plainPods) > len(slicedPods):
		return plain, nil
	}
	return sliced, nil
}

// WithFiles returns the same tree on a model of the kernel's files.
func (t Tree) WithFiles(files Files) *Tree {
	t.files = files
	return &t
}

func escape(name string) string { return strings.ReplaceAll(name, "-", "_") }

// Systemd reports whether systemd owns the tree. Each folder's name is then its unit's.
func (t *Tree) Systemd() bool { return t.stem != "" }

// systemdHasCpusets reports whether systemd writes the cpusets too, which it does only on cgroup v2.
func (t *Tree) systemdHasCpusets() bool { return t.Systemd() && t.CgroupVersion() == 2 }

// Root returns the folder of kubepods.
func (t *Tree) Root() string { return t.root }

func (t *Tree) child(dir, name string) string {
	if !t.Systemd() {
		return filepath.Join(dir, name)
	}
	return filepath.Join(dir, strings.TrimSuffix(filepath.Base(dir), ".slice")+"-"+escape(name)+".slice")
}

func (t *Tree) classDir(qos workload.QoS) string {
	if qos == workload.Guaranteed {
		return t.root
	}
	return t.child(t.root, strings.ToLower(string(qos)))
}

func (t *Tree) classDirs() []string {
	return []string{t.classDir(workload.Burstable), t.classDir(workload.BestEffort)}
}

// sliceOf returns the child of the root that is or holds dir, or the root for itself.
func (t *Tree) sliceOf(dir string) string {
	below, ok := strings.CutPrefix(dir, t.root+"/")
	if i := strings.IndexByte(below, '/'); ok && i >= 0 {
		return dir[:len(t.root)+1+i]
	}
	return dir
}

// isPod reports whether what sliceOf returned under systemd is a Guaranteed pod's folder.
func (t *Tree) isPod(slice string) bool { return strings.HasPrefix(filepath.Base(slice), t.stem+"pod") }

// PodDir returns the folder of a pod, which need not exist.
func (t *Tree) PodDir(pod workload.Pod) string {
	return t.child(t.classDir(pod.QoS), "pod"+strings.ReplaceAll(pod.UID, "/", "-"))
}

// Pods returns the class of every pod that has a cgroup, by UID.
func (t *Tree) Pods() (map[string]workload.QoS, error) {
	pods := map[string]workload.QoS{}
	for _, qos := range []workload.QoS{workload.Guaranteed, workload.Burstable, workload.BestEffort} {
		uids, err := t.podsOf(qos)
		if err != nil && (qos == workload.Guaranteed || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		for _, uid := range uids {
			pods[uid] = qos
		}
	}
	return pods, nil
}

func (t *Tree) podsOf(qos workload.QoS) ([]string, error) {
	dir := t.classDir(qos)
	names, err := subfolders(dir)
	prefix := strings.TrimSuffix(filepath.Base(t.child(dir, "pod")), ".slice")
	var uids []string
	for _, name := range names {
		if uid, ok := strings.CutPrefix(strings.TrimSuffix(name, ".slice"), prefix); ok {
			uids = append(uids, strings.ReplaceAll(uid, "_", "-"))
		}
	}
	return uids, err
}

// LeafDir returns the folder of a pod's container or sandbox, if that exists.
func (t *Tree) LeafDir(pod workload.Pod, id string) (string, bool) {
	dir := t.PodDir(pod)
	names, _ := subfolders(dir) // a pod without a folder has no leaf
	for _, name := range names {
		if isLeafOf(name, id) {
			return filepath.Join(dir, name), true
		}
	}
	return "", false
}

// innerName is the cgroup that crun makes in a scope for the container's processes and limits.
const innerName = "container"

// processDir returns the cgroup that holds the processes of the container or sandbox at dir.
// A container that makes a cgroup of that name for itself has had processes outside it.
func (t *Tree) processDir(dir string) string {
	inner := filepath.Join(dir, innerName)
	if t.CgroupVersion() == 1 || !strings.HasSuffix(dir, ".scope") || !exists(inner) || t.Group(dir).Processes() > 0 {
		return dir
	}
	return inner
}

// isUnit reports whether systemd knows a folder of its tree. Runtimes make others, such as CRI-O's for a sandbox.
func isUnit(dir string) bool {
	return strings.HasSuffix(dir, ".scope") || strings.HasSuffix(dir, ".slice")
}

// isLeafOf matches ID, cri-containerd-ID.scope, crio-ID and the like.
func isLeafOf(name, id string) bool {
	return id != "" && strings.HasSuffix(strings.TrimSuffix(name, ".scope"), id) && !isMonitor(name)
}

// isMonitor matches the cgroup in which CRI-O watches a container.
func isMonitor(name string) bool { return strings.Contains(name, "conmon") }

func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func exists(dir string) bool {
	_, err := os.Stat(dir)
	return err == nil
}
