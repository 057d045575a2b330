package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

// Uninstall restores the kubelet's configuration, restarts it, and only then removes the gate.
func (h *Host) Uninstall(ctx context.Context, options Options) (Outcome, error) {
	h.allowGPUDisruption, h.byAgent = options.AllowGPUDisruption, options.ByAgent
	if !h.disk.exists(stateDir) && !h.hasUnits() && !h.mayPoint(ctx, options) {
		return NotInstalled, nil
	}
	unlock, err := h.settle(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	was, err := h.loadRecord()
	if err != nil {
		return "", err
	}
	if was == nil && !h.hasUnits() && !h.mayPoint(ctx, options) {
		return NotInstalled, errors.Join(h.disk.remove(failureFile), h.tidy(ctx))
	}
	j := &journal{Action: remove}
	k, t, err := h.locate(ctx, options, was)
	switch {
	case err == nil && gateapi.IsInstalled(k.Flags.Value("image-service-endpoint")):
		return "", fmt.Errorf("the kubelet's flag --image-service-endpoint names %s: remove the flag and restart it first", gateapi.DefaultSocket)
	case err == nil && k.OwnConfig().OnGate() && t.ConfigDir != "" && !h.mainFilePoints(t):
		return "", fmt.Errorf("a file in %s that Stowage did not write names %s: remove it there first", t.ConfigDir, gateapi.DefaultSocket)
	case err == nil:
		j.Targets = []target{t}
	case was == nil:
		return "", fmt.Errorf("the gate stays, because the kubelet may still point at it: %w", err)
	}
	if was != nil {
		j.Want, j.Targets = *was, was.targetsFrom(j.Targets...)
	}
	j.Want.Kubelet = j.Targets[0]
	if !h.booted() {
		return Removed, errors.Join(h.takeDown(ctx, j), h.tidy(ctx))
	}
	note, err := h.checkHarm(ctx, h.runningKubelet() != j.Want.Unaware)
	if err != nil {
		return "", err
	}
	if j.Want.Binary, err = binaryName(h.executable); err != nil {
		return "", err
	}
	return Removed.withNote(note), h.submit(ctx, j, unlock)
}

func (h *Host) hasUnits() bool {
	return h.disk.exists(path.Join(unitDir, socketUnit)) || h.disk.exists(path.Join(unitDir, serviceUnit))
}

// mayPoint finds a pointer whose gate has been deleted by hand.
func (h *Host) mayPoint(ctx context.Context, options Options) bool {
	k, _, _ := h.locate(ctx, options, nil)
	return k != nil && k.Config.OnGate()
}

func (h *Host) mainFilePoints(t target) bool {
	config, _ := h.disk.read(t.ConfigFile)
	return gateEdit.holdsFirst(config) || h.disk.exists(t.ConfigFile+kubelet.GateBackupSuffix)
}

// takeDown may be repeated from any point.
func (h *Host) takeDown(ctx context.Context, j *journal) error {
	// After a reboot, the pointer may be on a filesystem that is not mounted yet.
	if t := j.Want.Kubelet; j.Boot != "" && j.Boot != h.boot() {
		for _, name := range []string{t.ConfigFile, t.ConfigDir} {
			if _, err := os.Stat(h.disk.follow(name)); name != "" && err != nil {
				return fmt.Errorf("the gate stays until the kubelet's files are back: %w", err)
			}
		}
	}
	h.removeHidden(ctx, j.Want.Upstream)
	for _, t := range j.Targets {
		if err := h.unpoint(t); err != nil {
			return err
		}
	}
	if err := h.releaseKubelet(ctx, j); err != nil {
		return err
	}
	// Stopping a unit that was never loaded fails, so the socket says whether it worked.
	if h.booted() {
		if err := h.run(ctx, "stop "+socketUnit+" "+serviceUnit); err != nil && h.disk.exists(gateapi.DefaultSocket) {
			return err
		}
	}
	for _, t := range j.Targets {
		if err := h.disk.remove(orderingFile(t.Unit)); err != nil {
			return err
		}
		h.disk.removeIfEmpty(path.Dir(orderingFile(t.Unit)))
	}
	return h.disk.remove(socketLink, path.Join(unitDir, socketUnit), path.Join(unitDir, serviceUnit), startsFile, recordFile)
}

// removeHidden removes the private images that only the gate keeps from pods without credentials.
// A runtime that is down must not keep the kubelet on the gate, and an agent tries again.
func (h *Host) removeHidden(ctx context.Context, upstream string) {
	images, err := gate.Hidden(h.disk.follow(stateDir))
	for _, image := range images {
		err = errors.Join(err, h.workloads.RemoveImage(ctx, upstream, cmp.Or(image.ID, image.Name)))
	}
	if err != nil {
		h.log.Error("a private image that was kept warm may stay open to every pod", "error", err)
	}
}

// releaseKubelet restarts a kubelet that may be using the gate. It runs after the
// pointer is gone, so any kubelet that starts later is free of the gate too.
func (h *Host) releaseKubelet(ctx context.Context, j *journal) error {
	running := h.runningKubelet()
	switch {
	case running.PID != 0 && running == j.Want.Unaware:
		return nil
	case !h.booted():
		return nil
	case running.PID == 0 && j.Action == remove && h.run(ctx, "is-failed "+j.Want.Kubelet.Unit) != nil:
		return nil // stopped by its operator, or about to start by itself
	}
	err := h.restartKubelet(ctx, j.Want.Kubelet.Unit)
	if err != nil && running.PID != 0 && h.runningKubelet() == running {
		return fmt.Errorf("the gate stays until the kubelet has restarted: %w", err)
	}
	if err != nil {
		h.log.Error("the kubelet does not start with its own configuration either", "error", err)
	}
	return nil
}
