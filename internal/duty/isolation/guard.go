package isolation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// pluginDir is where containerd and CRI-O look for the NRI plugins that they start themselves.
const pluginDir = "/opt/nri/plugins"

// startPause keeps a guard that cannot run from being started in a loop.
const startPause = time.Minute

type guardInstaller struct {
	*Deps
	// copied is true once this agent's binary is the guard's.
	copied  bool
	started time.Time
	// critical only grows, since the pods that matter at a boot are those that were here before it.
	critical []string
	startErr error
}

func (g *guardInstaller) link() string {
	return filepath.Join(g.Root, host.Root, pluginDir, guard.Name)
}

// reconcile returns no condition while that is unknown, and an error if a guard that should be gone is not.
func (g *guardInstaller) reconcile(ctx context.Context, s *settings.Snapshot, view grants.View, enforces bool) ([]report.Condition, error) {
	say := func(holds bool, reason, message string) []report.Condition {
		return []report.Condition{report.NewCondition(report.GuardCondition, holds, reason, message)}
	}
	policy := view.Rules.Policy
	state := guard.State{Version: guard.Version, Grants: guard.GrantsOf(policy), Timeout: s.Config.GuardTimeout.Duration}
	if policy.Options.StrictReservation && (!view.CgroupV1 || !view.Rules.KubeletPinsCPUs) {
		state.Reserved = policy.Reserved.Difference(view.Withheld)
	}
	if s.Kubelet != nil {
		state.CgroupRoot = s.Kubelet.Config.CgroupRoot
	}
	switch {
	case !enforces || state.Timeout == 0 || !policy.Static && !policy.Memory.Static && state.Reserved.IsEmpty():
		return say(false, "SwitchedOff", "no guard is needed, or guardTimeout is 0"), g.remove()
	case !g.InPod:
		return say(false, "NotInPod", "the agent installs a guard only from its pod"), nil
	case !g.Hooked() && !g.copied:
		return nil, nil
	}
	if err := g.install(state); err != nil {
		return say(false, "HostReadOnly", "pods that start before the agent may run on any CPU, since the guard cannot be installed: "+err.Error()), g.remove()
	}
	if g.Hooked() && !host.IsHeld(filepath.Join(g.RunDir, guard.Presence)) && time.Since(g.started) > startPause && g.Stall() == nil {
		g.started, g.startErr = time.Now(), g.start(ctx)
	}
	if g.startErr != nil && !host.IsHeld(filepath.Join(g.RunDir, guard.Presence)) {
		return say(false, "AwaitsRuntimeRestart", "the guard is installed, and starts with the runtime: "+g.startErr.Error()), nil
	}
	return say(true, "Installed", "a guard on the host stands in for the agent at boot and while it is down"), nil
}

func (g *guardInstaller) binary() string { return filepath.Join(g.StateDir, guard.Dir, "stowage") }

func (g *guardInstaller) install(state guard.State) error {
	for _, pod := range g.Pods.List() {
		if pod.Spec.Priority != nil && *pod.Spec.Priority >= gateapi.CriticalPriority {
			g.critical = append(g.critical, pod.Namespace)
		}
	}
	g.critical = slices.Compact(slices.Sorted(slices.Values(append(g.critical, metav1.NamespaceSystem))))
	state.Critical = g.critical
	data, _ := json.Marshal(state) // it cannot fail on plain values
	if !g.copied {
		var disk unix.Statfs_t
		if unix.Statfs(g.StateDir, &disk) == nil && disk.Flags&unix.ST_NOEXEC != 0 {
			return errors.New(g.StateDir + " is mounted noexec")
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(g.link()), 0o755), os.MkdirAll(filepath.Dir(g.binary()), 0o755)); err != nil {
			return err
		}
		// A link appears whole. The runtime would not start if it found a program of another name there.
		if err := os.Symlink(g.binary(), g.link()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := host.CopyProgram("/proc/self/exe", g.binary()); err != nil {
			return err
		}
		g.copied = true
	}
	return host.UpdateFile(filepath.Join(g.StateDir, guard.StateFile), data)
}

// start runs a guard until the runtime's next start, when that starts one itself. A transient unit needs no daemon-reload.
func (g *guardInstaller) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startPause)
	defer cancel()
	out, err := host.Command(ctx, "/usr/bin/systemd-run", "--quiet", "--collect", "--unit=stowage-guard", "--property=OOMScoreAdjust=-999",
		g.binary(), "guard", "--nri-socket="+g.NRISocket).CombinedOutput()
	if err != nil {
		return fmt.Errorf("systemd-run: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

// remove takes the state first, without which a running guard does nothing, and ends.
func (g *guardInstaller) remove() error {
	dir := filepath.Join(g.StateDir, guard.Dir)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	g.copied, g.started = false, time.Time{}
	if err := host.RemoveFile(filepath.Join(g.StateDir, guard.StateFile)); err != nil {
		return err
	}
	if _, err := os.Lstat(g.link()); err == nil {
		if err := os.Remove(g.link()); err != nil {
			return err
		}
	}
	_, _ = os.Remove(filepath.Dir(g.link())), os.Remove(filepath.Dir(filepath.Dir(g.link()))) // only if they are empty
	return os.RemoveAll(dir)
}
