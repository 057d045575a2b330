package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// record describes an installed gate.
type record struct {
	Binary   string `json:"binary"`
	Previous string `json:"previous,omitempty"`
	Upstream string `json:"upstream"`
	// UpstreamGiven is set when the operator chose Upstream, so that upgrades keep it.
	UpstreamGiven bool   `json:"upstreamGiven,omitempty"`
	Kubelet       target `json:"kubelet"`
	// Earlier are the kubelet's former files, which may still hold a pointer.
	Earlier []target `json:"earlier,omitempty"`
	// ByAgent is set when the agent installed the gate, and so may remove it.
	ByAgent bool `json:"byAgent,omitempty"`
	// Unaware is a kubelet that started before the pointer was written.
	Unaware process `json:"unaware,omitzero"`
}

// targetsFrom lists now, and then every other target that r knows.
func (r *record) targetsFrom(now ...target) []target {
	if r == nil {
		return now
	}
	for _, t := range append([]target{r.Kubelet}, r.Earlier...) {
		if !slices.Contains(now, t) {
			now = append(now, t)
		}
	}
	return now
}

// target is how the kubelet is started.
type target struct {
	Unit       string `json:"unit"`
	ConfigFile string `json:"configFile,omitempty"`
	ConfigDir  string `json:"configDir,omitempty"`
}

// process is one life of the kubelet. The zero value is none.
type process struct {
	Boot string `json:"boot"`
	PID  int    `json:"pid"`
}

type action string

const (
	// activate restarts the kubelet onto the gate. Undoing it removes the gate.
	activate action = "install"
	// upgrade replaces a gate that the kubelet uses. Undoing it restores the units.
	upgrade action = "upgrade"
	// remove is never undone, only finished.
	remove action = "uninstall"
	// takeOver and handBack move the CPU and memory policies to the agent and to the kubelet. Each undoes the other.
	takeOver action = "takeover"
	handBack action = "handback"
)

// journal is a change in progress.
type journal struct {
	Action action `json:"action"`
	Boot   string `json:"boot"`
	// Begun is set before the first change. Whoever finds it set was interrupted.
	Begun bool `json:"begun,omitempty"`
	// Failure is set once the change is being undone, and Refused with it where its next step would have harmed a pod.
	Refused            bool          `json:"refused,omitempty"`
	Failure            string        `json:"failure,omitempty"`
	Fingerprint        string        `json:"fingerprint,omitempty"`
	Timeout            time.Duration `json:"timeoutNanoseconds,omitempty"`
	Want               record        `json:"want"`
	Settings           string        `json:"settings,omitempty"`
	AllowGPUDisruption bool          `json:"allowGPUDisruption,omitempty"`
	// ByAgent is set while no operator has asked for the change.
	ByAgent bool `json:"byAgent,omitempty"`
	// Targets are all the kubelet configurations that may point at the gate.
	Targets []target `json:"targets"`
	// Was and OldUnits are what undoing an upgrade goes back to.
	Was      *record `json:"was,omitempty"`
	OldUnits []file  `json:"oldUnits,omitempty"`
}

// failure outlives a change that was undone, so that the agent does not repeat it.
type failure struct {
	Fingerprint string `json:"fingerprint"`
	Message     string `json:"message"`
}

func (h *Host) boot() string {
	id, _ := h.disk.read("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// lock excludes every other installer. The lock is on the state folder's parent, which is never removed.
func (h *Host) lock(ctx context.Context) (unlock func(), err error) {
	dir := h.disk.follow(sharedDir)
	if err := h.disk.makeDir(dir); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	var failed error
	err = await(ctx, math.MaxInt64, func() error {
		if failed = syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(failed, syscall.EWOULDBLOCK) {
			return failed
		}
		return nil
	})
	if err := errors.Join(err, failed); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("wait for another change to the gate: %w", err)
	}
	return func() { _ = f.Close() }, nil
}

// loadRecord takes a damaged record for a missing one: the kubelet's files say enough.
func (h *Host) loadRecord() (*record, error) {
	r, err := load[record](h.disk, recordFile)
	if errors.Is(err, errNewerFormat) || errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	return r, nil
}

// InstalledByAgent reports whether the agent installed the gate, given the agent's state folder.
func InstalledByAgent(agentDir string) bool {
	r, _ := load[record](disk{root: agentDir}, strings.TrimPrefix(recordFile, sharedDir))
	return r != nil && r.ByAgent
}
