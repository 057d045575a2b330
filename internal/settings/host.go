package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/numa"
)

// Host is what settings are resolved against.
type Host struct {
	// Kubelet is the last one that could be read, or nil.
	Kubelet *kubelet.Kubelet
	// staticCheckpoint is true when no kubelet was found, but the checkpoint of a static one was.
	staticCheckpoint bool
	Machine          *numa.Machine
	// Possible is every CPU that the machine could have.
	Possible cpuset.Set
	Node     NodeFacts
	// Migrated is true from when Stowage begins to take over the kubelet's policies until it has handed them back.
	Migrated bool
}

// NodeFacts is what the Node adds. Before it is Seen, Mode is the label that was last stored.
type NodeFacts struct {
	Seen bool
	Mode string
	// Capacity and Allocatable are the kubelet's, in thousandths of a CPU.
	Capacity, Allocatable int64
}

func factsOf(node *corev1.Node) NodeFacts {
	return NodeFacts{
		Seen:        true,
		Mode:        node.Labels[ModeLabel],
		Capacity:    node.Status.Capacity.Cpu().MilliValue(),
		Allocatable: admission.KubeletCPU(node),
	}
}

// KubeletPinsCPUs reports whether the kubelet runs its own static CPU policy.
func (h Host) KubeletPinsCPUs() bool {
	return h.staticCheckpoint || h.Kubelet != nil && h.Kubelet.Config.CPUManagerPolicy == "static"
}

// KubeletPinsMemory reports whether the kubelet runs its own static memory policy.
func (h Host) KubeletPinsMemory() bool {
	return h.Kubelet != nil && h.Kubelet.Config.MemoryManagerPolicy == "Static"
}

// Searching for a kubelet reads every process, so it slows down where none turns up.
const lastKubeletSearch = time.Minute

// hostWatch reads the machine and the kubelet again when a cheap sign says that they changed.
type hostWatch struct {
	Host
	root fs.FS
	log  *slog.Logger

	nextSearch time.Time
	pause      time.Duration
}

// refresh reports whether the host changed.
func (w *hostWatch) refresh() (bool, error) {
	newKubelet := w.refreshKubelet()
	online, err := numa.OnlineCPUs(w.root)
	if err == nil && w.Machine != nil && online.Equal(w.Machine.Online) {
		return newKubelet, nil
	}
	machine, err := numa.Discover(w.root)
	if err != nil {
		return newKubelet, fmt.Errorf("read the machine: %w", err)
	}
	if w.Machine != nil {
		w.log.Info("The online CPUs changed", "from", w.Machine.Online.String(), "to", machine.Online.String())
	}
	text, _ := fs.ReadFile(w.root, host.PossibleCPUs) // without it the online ones do
	possible, _ := cpuset.Parse(string(text))
	w.Machine, w.Possible = machine, possible.Union(machine.Online)
	return true, nil
}

// refreshKubelet keeps the last kubelet while there is none, as during its restart.
func (w *hostWatch) refreshKubelet() bool {
	if w.Kubelet != nil {
		if _, err := fs.Stat(w.root, "proc/"+strconv.Itoa(w.Kubelet.PID)); err == nil {
			return false
		}
	}
	if time.Now().Before(w.nextSearch) {
		return false
	}
	found, err := kubelet.Live(w.root)
	if err != nil {
		if w.pause == 0 && (w.Kubelet == nil || !errors.Is(err, kubelet.ErrNotFound)) {
			w.log.Warn("The kubelet's settings are unknown", "err", err)
		}
		w.pause = min(w.pause+time.Second, lastKubeletSearch)
		w.nextSearch = time.Now().Add(w.pause)
		was := w.staticCheckpoint
		if w.Kubelet == nil {
			state, _ := w.KubeletGrants(w.root) // no checkpoint is no static policy
			w.staticCheckpoint = state.Policy == "static"
		}
		return w.staticCheckpoint != was
	}
	w.Kubelet, w.staticCheckpoint, w.pause = found, false, 0
	return true
}

// KubeletGrants reads the kubelet's CPU checkpoint. A kubelet that is built into
// an unknown program cannot be found, but keeps it in the usual place.
func (h Host) KubeletGrants(root fs.FS) (kubelet.CPUState, error) {
	if h.Kubelet != nil {
		return h.Kubelet.CPUState()
	}
	data, err := fs.ReadFile(root, host.Root+host.KubeletDir+"/cpu_manager_state")
	if err != nil {
		return kubelet.CPUState{}, err
	}
	return kubelet.ParseCPUState(data)
}
