package nodetest

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/workload"
)

// period is the kubelet's CFS period, in microseconds.
const period = 100_000

// Node is a kubelet and a runtime on a Kernel. It is not safe for concurrent use; Server adds that.
type Node struct {
	Kernel *Kernel
	// Systemd owns the cgroups on cgroup v2. On v1 the driver is cgroupfs.
	Systemd *Systemd
	// Pods is keyed by UID.
	Pods map[string]*Pod
	// Root holds the sys and proc in which devices are looked up.
	Root fs.FS

	// CRIO makes the runtime CRI-O instead of containerd. LowLevel is that of each new pod.
	CRIO     bool
	LowLevel LowLevel
	// Plugin gets the runtime's hooks while Hooked is true.
	Plugin nri.Handler
	Hooked bool
	// Deliver makes a call to the Plugin, and reports whether the runtime got its answer.
	Deliver func(hook func()) bool
	// Pause is called between the stages of the runtime's calls, where an agent's loop may run.
	Pause func()
	// Refused is told when the kernel refuses the runtime's cpuset. By default that fails the test.
	Refused func(error)

	// EarlierPlugin and LaterPlugin are the sets that other plugins give a new container, before and after Plugin.
	EarlierPlugin, LaterPlugin workload.Resources
	// KubeletsCPUs is the cpuset that a static kubelet gives a new container.
	KubeletsCPUs cpuset.Set
	// UpdateErr fails updates after their hook. Updates counts those that came through the CRI.
	UpdateErr error
	Updates   int

	t    testing.TB
	ids  int
	uids map[string]bool
}

// NewNode returns a node without pods.
func NewNode(t testing.TB, kernel *Kernel) *Node {
	n := &Node{
		Kernel: kernel, Systemd: NewSystemd(kernel), Pods: map[string]*Pod{}, Root: fstest.MapFS{"proc/driver/nvidia/version": {}},
		Pause: func() {}, Refused: func(err error) { t.Error(err) }, t: t, uids: map[string]bool{},
	}
	n.Deliver = func(hook func()) bool {
		if n.Hooked {
			hook()
		}
		return n.Hooked
	}
	return n
}

// NextID returns a new ID for a container or a sandbox.
func (n *Node) NextID() string {
	n.ids++
	return fmt.Sprintf("id%06d", n.ids)
}

// ClassDir returns the cgroup of a QoS class, which for Guaranteed is kubepods.
func (n *Node) ClassDir(qos workload.QoS) string {
	class := strings.ToLower(string(qos))
	switch {
	case n.Kernel.v1 && qos == workload.Guaranteed:
		return filepath.Join(n.Kernel.top(), "kubepods")
	case n.Kernel.v1:
		return filepath.Join(n.Kernel.top(), "kubepods", class)
	case qos == workload.Guaranteed:
		return filepath.Join(n.Kernel.Mount, "kubepods.slice")
	}
	return filepath.Join(n.Kernel.Mount, "kubepods.slice", "kubepods-"+class+".slice")
}

// PodDir returns a pod's cgroup.
func (n *Node) PodDir(p *Pod) string {
	class := n.ClassDir(p.QoS)
	if n.Kernel.v1 {
		return filepath.Join(class, "pod"+p.UID)
	}
	return filepath.Join(class, strings.TrimSuffix(filepath.Base(class), ".slice")+"-pod"+strings.ReplaceAll(p.UID, "-", "_")+".slice")
}

// CPUs returns where the kernel runs a container, or the pause process for "".
func (n *Node) CPUs(p *Pod, name string) cpuset.Set {
	if name == "" {
		return n.Kernel.Effective(n.LeafDir(p, p.ID))
	}
	return n.Kernel.Effective(n.LeafDir(p, p.Latest(name).ID))
}

// Quota returns a cgroup's CFS quota in microseconds of each period, or 0 if it has none.
func (n *Node) Quota(dir string) int64 {
	name := "cpu.max"
	if n.Kernel.v1 {
		name = "cpu.cfs_quota_us"
	}
	text, err := n.Kernel.Read(filepath.Join(dir, name))
	n.Kernel.must(err)
	text, _, _ = strings.Cut(text, " ")
	quota, _ := strconv.ParseInt(text, 10, 64) // "max" is none
	return max(0, quota)
}

// UseMemory sets the bytes that a cgroup uses and may use.
func (n *Node) UseMemory(dir string, used, limit int64) {
	for name, bytes := range map[string]int64{"memory.current": used, "memory.usage_in_bytes": used, "memory.max": limit, "memory.limit_in_bytes": limit} {
		n.Kernel.Put(dir, name, strconv.FormatInt(bytes, 10))
	}
}

// writeLimits writes a cgroup as runc and the kubelet do: through systemd, or else to the files.
func (n *Node) writeLimits(dir string, r workload.Resources) error {
	if !r.CPUs.IsEmpty() {
		if err := n.Kernel.Try(dir, r.CPUs); err != nil {
			n.Refused(fmt.Errorf("the kernel refuses the runtime's cpuset: %w", err))
			return err
		}
	}
	if !r.Mems.IsEmpty() {
		n.Kernel.setMems(dir, r.Mems)
	}
	if n.Kernel.v1 {
		for name, value := range map[string]int64{
			"cpu.cfs_quota_us": cmp.Or(r.Quota, -1), "cpu.cfs_period_us": period, "cpu.shares": int64(r.Shares), "memory.limit_in_bytes": cmp.Or(r.MemoryLimit, 1<<62),
		} {
			n.Kernel.Put(dir, name, strconv.FormatInt(value, 10))
		}
		return nil
	}
	properties := []systemd.Property{
		{Name: systemd.CPUQuota, Number: cmp.Or(uint64(r.Quota)*(1_000_000/period), systemd.Infinity)},
		{Name: systemd.CPUWeight, Number: weightOf(r.Shares)},
		{Name: systemd.MemoryMax, Number: cmp.Or(uint64(r.MemoryLimit), systemd.Infinity)},
	}
	for name, set := range map[systemd.Name]cpuset.Set{systemd.AllowedCPUs: r.CPUs, systemd.AllowedMemoryNodes: r.Mems} {
		if !set.IsEmpty() {
			properties = append(properties, systemd.Property{Name: name, Set: set})
		}
	}
	n.Systemd.Record(filepath.Base(dir), properties...)
	return nil
}

func (n *Node) mkdir(dir string) {
	n.Kernel.Mkdir(dir)
	for name, text := range map[string]string{
		"cgroup.events": "populated 1", "cpuacct.usage": "1", "memory.current": "1", "memory.usage_in_bytes": "1", "cpuset.memory_migrate": "0",
	} {
		n.Kernel.Put(dir, name, text)
	}
}

func (n *Node) rmdir(dir string) {
	n.Kernel.Remove(dir)
	n.Systemd.forget(filepath.Base(dir))
}

// Reboot ends every process and cgroup, and keeps the runtime's records. The caller runs the sandboxes again.
func (n *Node) Reboot() {
	for _, p := range n.Pods {
		for name := range p.Runs {
			n.Exit(p, name, false)
		}
		n.rmdir(n.ScopeDir(p, p.ID))
		n.rmdir(n.PodDir(p))
	}
	for _, qos := range []workload.QoS{workload.Guaranteed, workload.Burstable, workload.BestEffort} {
		n.rmdir(n.ClassDir(qos))
		n.Kernel.Mkdir(n.ClassDir(qos))
	}
}
