package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/workload"
)

// File is a cgroup's file, named and filled as on cgroup v2.
type File string

// The files that Stowage reads.
const (
	CPUMax        File = "cpu.max"
	CPUWeight     File = "cpu.weight"
	MemoryMax     File = "memory.max"
	CPUs          File = "cpuset.cpus"
	Mems          File = "cpuset.mems"
	EffectiveCPUs File = "cpuset.cpus.effective"
	EffectiveMems File = "cpuset.mems.effective"

	memoryCurrent File = "memory.current"
	memoryReclaim File = "memory.reclaim"
)

// Group reads one cgroup, of either version. Only a Writer changes it.
type Group struct {
	tree *Tree
	// Dir is its folder, on cgroup v1 that of the cpuset controller.
	Dir string
	// scope is the cgroup around Dir that is the container's too, or "". Some versions of crun limit both.
	scope string
}

// Group returns the cgroup at dir, which need not exist.
func (t *Tree) Group(dir string) Group { return Group{tree: t, Dir: dir} }

// PodGroup returns the cgroup of a pod, which need not exist.
func (t *Tree) PodGroup(pod workload.Pod) Group { return t.Group(t.PodDir(pod)) }

// LeafGroup returns the cgroup that holds the processes of a pod's container or sandbox, if that exists.
func (t *Tree) LeafGroup(pod workload.Pod, id string) (Group, bool) {
	dir, ok := t.LeafDir(pod, id)
	if inner := t.processDir(dir); inner != dir {
		return Group{t, inner, dir}, ok
	}
	return t.Group(dir), ok
}

// IsCRIOs reports whether CRI-O made the cgroup of a container.
func (g Group) IsCRIOs() bool {
	return strings.HasPrefix(filepath.Base(cmp.Or(g.scope, g.Dir)), "crio-")
}

// Processes counts those in g itself. It is 0 for a cgroup that cannot be read.
func (g Group) Processes() int {
	pids, _ := g.tree.files.Read(filepath.Join(g.Dir, "cgroup.procs"))
	return len(strings.Fields(pids))
}

// Limits is what a cgroup's files hold. On cgroup v1 the weight is the shares themselves.
type Limits struct {
	Bandwidth
	Weight uint64
	Memory int64
}

// Read returns a file's text.
func (g Group) Read(file File) (string, error) {
	if g.IsV1() {
		return g.readV1(file)
	}
	text, err := g.tree.files.Read(g.Path(file))
	if err == nil && g.scope != "" && (file == CPUMax || file == MemoryMax) && !limits(text) {
		return g.tree.Group(g.scope).Read(file)
	}
	return text, err
}

// limits reports whether a file's text confines its cgroup.
func limits(text string) bool { return text != "" && !strings.HasPrefix(text, "max") }

func (g Group) write(file File, text string) error {
	if g.IsV1() {
		return g.writeV1(file, text)
	}
	return g.tree.files.Write(g.Path(file), text)
}

// Populated reports whether a process runs in g or below. Cgroup v1 tells only whether one ever has.
func (g Group) Populated() bool {
	if g.IsV1() {
		used, err := g.Number("cpuacct.usage")
		return err == nil && used > 0
	}
	events, err := g.Read("cgroup.events")
	return err == nil && strings.Contains(events, "populated 1")
}

// Number reads a file that holds one number, or "max" for Unlimited.
func (g Group) Number(file File) (int64, error) {
	text, err := g.Read(file)
	if err != nil {
		return 0, err
	}
	return g.parse(file, text)
}

func (g Group) parse(file File, text string) (int64, error) {
	if text == "max" {
		return Unlimited, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", g.Path(file), err)
	}
	return n, nil
}

// Set reads a file that holds a list of CPUs or memory nodes.
func (g Group) Set(file File) (cpuset.Set, error) {
	text, err := g.Read(file)
	if err != nil {
		return cpuset.Set{}, err
	}
	set, err := cpuset.Parse(text)
	if err != nil {
		return cpuset.Set{}, fmt.Errorf("read %s: %w", g.Path(file), err)
	}
	return set, nil
}

func (g Group) bandwidth() (Bandwidth, error) {
	text, err := g.Read(CPUMax)
	if err != nil {
		return Bandwidth{}, err
	}
	quotaText, periodText, _ := strings.Cut(text, " ")
	quota, quotaErr := g.parse(CPUMax, quotaText)
	period, periodErr := g.parse(CPUMax, periodText)
	return Bandwidth{quota, uint64(max(1, period))}, errors.Join(quotaErr, periodErr)
}

// Limits reads the quota, the weight and the memory limit.
func (g Group) Limits() (Limits, error) {
	bandwidth, err := g.bandwidth()
	if err != nil {
		return Limits{}, err
	}
	weight, weightErr := g.Number(CPUWeight)
	memory, memoryErr := g.Number(MemoryMax)
	return Limits{bandwidth, uint64(weight), memory}, errors.Join(weightErr, memoryErr)
}
