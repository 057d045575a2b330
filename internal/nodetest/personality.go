package nodetest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing/fstest"

	"stowage.dev/stowage/internal/workload"
)

// LowLevel is the OCI runtime of a pod, which decides where its processes run.
type LowLevel uint8

// The low-level runtimes.
const (
	// Runc runs a container in its scope.
	Runc LowLevel = iota
	// Crun runs it in the cgroup "container" inside its scope, and writes the limits to both.
	Crun
	// OldCrun, before 1.9, limits only the inner cgroup.
	OldCrun
	// GVisor runs every process in the sandbox's cgroup, and leaves a container's empty.
	GVisor
	// Kata runs a virtual machine in the sandbox's cgroup, and makes none for a container.
	Kata
)

func (l LowLevel) sandboxes() bool { return l == GVisor || l == Kata }

// ScopeDir returns the cgroup that the runtime names after a container or sandbox.
func (n *Node) ScopeDir(p *Pod, id string) string {
	switch {
	case n.Kernel.v1 && n.CRIO:
		return filepath.Join(n.PodDir(p), "crio-"+id)
	case n.Kernel.v1:
		return filepath.Join(n.PodDir(p), id)
	case n.CRIO && id == p.ID: // without a pause container it is a plain folder, and no unit
		return filepath.Join(n.PodDir(p), "crio-"+id)
	case n.CRIO:
		return filepath.Join(n.PodDir(p), "crio-"+id+".scope")
	}
	return filepath.Join(n.PodDir(p), "cri-containerd-"+id+".scope")
}

// LeafDir returns the cgroup that holds the processes of a pod's container or sandbox.
func (n *Node) LeafDir(p *Pod, id string) string {
	scope := n.ScopeDir(p, id)
	switch {
	case p.LowLevel.sandboxes():
		return n.ScopeDir(p, p.ID)
	case p.LowLevel != Runc && strings.HasSuffix(scope, ".scope"):
		return filepath.Join(scope, "container")
	}
	return scope
}

// spawn makes the cgroups of a container or sandbox, and returns the PID that the runtime reports for it.
func (n *Node) spawn(p *Pod, id string) int {
	scope, leaf := n.ScopeDir(p, id), n.LeafDir(p, id)
	if id == p.ID || p.LowLevel != Kata {
		n.mkdir(scope)
		n.Kernel.Put(scope, "cgroup.procs", "")
	}
	if p.LowLevel.sandboxes() && id != p.ID {
		n.Kernel.Put(scope, "cgroup.events", "populated 0")
		n.Kernel.Put(scope, "cpuacct.usage", "0")
	}
	n.mkdir(leaf)
	n.ids++
	pids := strconv.Itoa(n.ids)
	if p.LowLevel == GVisor { // the gofer; Kata's other processes may be in a cgroup for overhead
		pids += "\n1"
	}
	n.Kernel.Put(leaf, "cgroup.procs", pids)
	if root, ok := n.Root.(fstest.MapFS); ok {
		root[fmt.Sprintf("proc/%d/cgroup", n.ids)] = &fstest.MapFile{Data: []byte("0::" + strings.TrimPrefix(leaf, n.Kernel.Mount))}
	}
	return n.ids
}

// limit writes a container's limits as its low-level runtime does.
func (n *Node) limit(p *Pod, id string, r workload.Resources) error {
	scope, leaf := n.ScopeDir(p, id), n.LeafDir(p, id)
	switch {
	case p.LowLevel.sandboxes():
		return nil
	case scope == leaf:
		return n.writeLimits(scope, r)
	case p.LowLevel == OldCrun:
		n.Kernel.must(n.writeLimits(scope, workload.Resources{Shares: r.Shares}))
	default:
		if err := n.writeLimits(scope, r); err != nil {
			return err
		}
	}
	if !r.CPUs.IsEmpty() {
		n.Kernel.Set(leaf, r.CPUs)
	}
	if !r.Mems.IsEmpty() {
		n.Kernel.setMems(leaf, r.Mems)
	}
	orMax := func(n int64) string { return cmp.Or(map[bool]string{true: "max"}[n <= 0], strconv.FormatInt(n, 10)) }
	n.Kernel.Put(leaf, "cpu.max", orMax(r.Quota)+" "+strconv.Itoa(period))
	n.Kernel.Put(leaf, "cpu.weight", orMax(int64(weightOf(r.Shares))))
	n.Kernel.Put(leaf, "memory.max", orMax(r.MemoryLimit))
	return nil
}

func weightOf(shares uint64) uint64 { return 1 + (shares-2)*9999/262142 }

// RestartRuntime ends the hooks until Connect. CRI-O reads each container's record from its creation again.
func (n *Node) RestartRuntime() {
	n.Hooked = false
	for _, r := range (CRI{n}).Runs {
		if n.CRIO {
			r.stale = new(r.created)
		}
	}
}

// Reported returns a run as the runtime tells of it.
func (r *Run) Reported() workload.Container {
	c := r.Container
	if r.stale != nil {
		c.Resources = *r.stale
	}
	return c
}
