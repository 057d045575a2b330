package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

const rolledBack = "failed and was rolled back"

// RolledBack tells a change that was tried and undone from a refusal. It goes by the text, which crosses processes.
func RolledBack(err error) bool { return strings.Contains(err.Error(), rolledBack) }

// Apply carries out the journal, or undoes what an interrupted run began. The setup unit
// runs it again after an error, which therefore means that the journal is still there.
func (h *Host) Apply(ctx context.Context) error {
	unlock, err := h.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	j, err := load[journal](h.disk, journalFile)
	if err != nil || j == nil {
		return err
	}
	h.allowGPUDisruption, h.byAgent = j.AllowGPUDisruption, j.ByAgent
	if err := h.carryOut(ctx, j); err != nil {
		return err
	}
	if err := h.disk.remove(journalFile); err != nil {
		return err
	}
	if err := h.tidy(ctx); err != nil {
		h.log.Warn("some unused files are left", "error", err)
	}
	return nil
}

func (h *Host) carryOut(ctx context.Context, j *journal) error {
	interrupted := j.Begun
	if !interrupted && j.Action != remove && j.Boot != h.boot() {
		h.log.Info("dropping a request from before the last boot", "action", j.Action)
		return nil
	}
	j.Begun = true
	if err := save(h.disk, journalFile, j); err != nil {
		return err
	}
	switch {
	case j.Action == remove:
		return h.takeDown(ctx, j)
	case j.Action == takeOver || j.Action == handBack:
		return h.carryOutMigration(ctx, j, interrupted)
	case j.Failure != "":
	case interrupted:
		j.Failure = "it was interrupted"
	default:
		err := h.bringUp(ctx, j)
		if err == nil || ctx.Err() != nil { // at shutdown, undoing is left to the next boot
			return err
		}
		j.Failure, j.Refused = err.Error(), errors.As(err, new(harmful))
	}
	h.byAgent = false // the failed change may be what keeps the API server away
	h.log.Error("rolling back", "action", j.Action, "cause", j.Failure)
	// Only the cause is lost if these two cannot be written, and a full disk must not stop a rollback.
	_ = save(h.disk, journalFile, j)
	if err := h.undo(ctx, j); err != nil {
		return err
	}
	failed := failure{j.Fingerprint, fmt.Sprintf("the gate's %s %s: %s; to try again, run `stowage gate install`", j.Action, rolledBack, j.Failure)}
	if j.Refused {
		failed = failure{Message: j.Failure} // without a fingerprint, so that the agent tries again
	}
	if err := save(h.disk, failureFile, &failed); err != nil {
		h.log.Error("the failure cannot be recorded", "error", err)
	}
	return nil
}

func (h *Host) bringUp(ctx context.Context, j *journal) error {
	if j.Action == upgrade {
		h.awaitIdle(ctx)
	}
	if err := h.writeGate(j); err != nil {
		return err
	}
	if err := h.restartGate(ctx); err != nil {
		return err
	}
	if err := await(ctx, j.Timeout, func() error { _, err := h.probe(ctx, j.Want); return err }); err != nil {
		return err
	}
	if j.Action == activate {
		if err := h.point(j.Want.Kubelet); err != nil {
			return err
		}
		h.log.Info("restarting the kubelet", "unit", j.Want.Kubelet.Unit)
		if err := h.restartKubelet(ctx, j.Want.Kubelet.Unit); err != nil {
			return err
		}
	}
	if err := await(ctx, j.Timeout, func() error { return h.checkHealth(ctx, j) }); err != nil {
		return err
	}
	h.log.Info("the kubelet's calls cross the gate")
	done := j.Want
	done.Unaware = process{}
	return save(h.disk, recordFile, &done)
}

func (h *Host) undo(ctx context.Context, j *journal) error {
	if j.Action == activate {
		return h.takeDown(ctx, j)
	}
	// The kubelet points at the gate, so a unit that the upgrade had to add stays.
	if err := h.writeUnits(slices.DeleteFunc(slices.Clone(j.OldUnits), func(f file) bool { return f.Text == "" })); err != nil {
		return err
	}
	if j.Was != nil {
		if err := save(h.disk, recordFile, j.Was); err != nil {
			return err
		}
	}
	if j.Refused { // systemd never read the new units
		return nil
	}
	return h.restartGate(ctx)
}

// writeGate writes all but the binary and the kubelet's pointer.
func (h *Host) writeGate(j *journal) error {
	if err := h.writeSettings(j.Settings); err != nil {
		return err
	}
	if err := h.writeUnits(j.Want.units()); err != nil {
		return err
	}
	return h.disk.link(socketLink, path.Join(unitDir, socketUnit))
}

func (h *Host) writeSettings(text string) error {
	if err := h.disk.makeDir(h.disk.follow(settingsDir)); err != nil {
		return err
	}
	return h.disk.write(settingsFile, []byte(text), 0o644)
}

func (h *Host) writeUnits(units []file) error {
	for _, unit := range units {
		if err := h.disk.write(unit.Path, []byte(unit.Text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// restartGate leaves the socket open, so the kubelet's calls wait for the new process.
func (h *Host) restartGate(ctx context.Context) error {
	if err := h.disk.remove(startsFile); err != nil {
		return err
	}
	open := "start "
	if !h.disk.exists(gateapi.DefaultSocket) {
		open = "restart " // it may be active, with its file deleted
	}
	return h.reload(ctx, open+socketUnit, "restart "+serviceUnit)
}

// tidy removes what no installed gate needs. There must be no journal.
func (h *Host) tidy(ctx context.Context) error {
	hadSetup := h.disk.exists(path.Join(unitDir, setupUnit))
	if err := h.disk.remove(setupLink, path.Join(unitDir, setupUnit)); err != nil {
		return err
	}
	var err error
	if !h.hasUnits() {
		err = h.disk.remove(append(gate.StateFiles(stateDir), binDir, settingsDir, settingsFile)...)
		h.disk.removeIfEmpty(stateDir)
	} else if r, _ := h.loadRecord(); r != nil {
		err = h.pruneBinaries(r.Binary, r.Previous)
	}
	// Units whose files are gone do no harm until someone else reloads.
	if err == nil && hadSetup && h.booted() && h.checkReload(ctx) == nil {
		err = h.run(ctx, "daemon-reload")
	}
	return err
}
