package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path"
	"strings"
	"time"

	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet"
)

// Where a migrated node keeps its things.
const (
	migrationDir    = sharedDir + "/" + host.MigrationDir
	migrationRecord = sharedDir + "/" + host.MigrationRecord
	hookBinary      = migrationDir + "/stowage"
	handBackDir     = "/run/stowage/" + host.HandBackDir
	// startedSocket answers once a starting kubelet has accepted both checkpoints.
	startedSocket = host.KubeletDir + "/device-plugins/kubelet.sock"
)

const migrationHeader = "# Written by `stowage migrate`. Remove it only with `stowage migrate --back`.\n"

func hookFile(kubeletUnit string) string {
	return path.Join(unitDir, kubeletUnit+".d", "stowage-migration.conf")
}

// hookText has the kubelet start whichever policies its files name, at every step of a migration and ever after.
// Without the binary the checkpoints go, which a kubelet under any policy survives.
func hookText(rootDir string) string {
	return fmt.Sprintf(migrationHeader+"[Service]\nExecStartPre=-/bin/sh -c '[ -x %[1]s ] && exec %[1]s migrate checkpoints; rm -f \"$$@\"' sh %[2]q %[3]q\n",
		hookBinary, path.Join(rootDir, kubelet.CPUCheckpoint), path.Join(rootDir, kubelet.MemoryCheckpoint))
}

// migration is the record of a node whose policies Stowage has taken over.
type migration struct {
	Kubelet target `json:"kubelet"`
	RootDir string `json:"rootDir"`
}

func (h *Host) carryOutMigration(ctx context.Context, j *journal, interrupted bool) error {
	if interrupted && j.Failure == "" {
		// Once the record is gone, a handback has only its files left to remove.
		if j.Action == handBack && !h.disk.exists(migrationRecord) {
			return h.removeHook(ctx, j.Want.Kubelet)
		}
		j.Failure = "it was interrupted"
	}
	forth, back := h.takeOver, h.handBack
	if j.Action == handBack {
		forth, back = back, forth
	}
	if j.Failure == "" {
		err := forth(ctx, j)
		if err == nil || ctx.Err() != nil || j.Action == handBack && !h.disk.exists(migrationRecord) {
			return err
		}
		j.Failure = err.Error()
	}
	h.byAgent = false // the failed change may be what keeps the API server away
	h.log.Error("rolling back", "action", j.Action, "cause", j.Failure)
	_ = save(h.disk, journalFile, j) // as for the gate
	if err := back(ctx, j); err != nil {
		return err
	}
	if err := save(h.disk, failureFile, &failure{Message: fmt.Sprintf("the %s %s: %s", j.Action, rolledBack, j.Failure)}); err != nil {
		h.log.Error("the failure cannot be recorded", "error", err)
	}
	return nil
}

// takeOver and handBack may be repeated from any point of either.
func (h *Host) takeOver(ctx context.Context, j *journal) error {
	t := j.Want.Kubelet
	record, err := load[migration](h.disk, migrationRecord)
	k, unlocated := kubelet.Running(os.DirFS(h.disk.root))
	if record == nil {
		if err := cmp.Or(err, unlocated); err != nil {
			return err
		}
		record = &migration{t, k.RootDir}
	}
	binary, err := os.Open(h.executable)
	if err != nil {
		return err
	}
	defer func() { _ = binary.Close() }()
	for _, step := range []func() error{
		func() error { return h.disk.copy(hookBinary, binary, 0o755) },
		func() error { return save(h.disk, migrationRecord, record) },
		func() error { return h.disk.write(hookFile(t.Unit), []byte(hookText(record.RootDir)), 0o644) },
		func() error { return h.reload(ctx) },
		func() error { return h.makeEdit(h.migrationEdit(t), t) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if k, err := h.readKubelet(t); err == nil && k.Config.Pins() {
		return fmt.Errorf("a file in %s that sorts after %s sets a static policy: rename it to sort earlier", t.ConfigDir, kubelet.MigrationDropIn)
	}
	return h.restartOnPolicies(ctx, j, record)
}

func (h *Host) handBack(ctx context.Context, j *journal) error {
	t := j.Want.Kubelet
	record, err := load[migration](h.disk, migrationRecord)
	if err != nil {
		return err
	}
	if err := h.undoEdit(h.migrationEdit(t), t); err != nil {
		return err
	}
	if record != nil {
		if err := h.restartOnPolicies(ctx, j, record); err != nil {
			return err
		}
	}
	return h.removeHook(ctx, t)
}

func (h *Host) removeHook(ctx context.Context, t target) error {
	if err := h.disk.remove(migrationRecord, hookFile(t.Unit)); err != nil {
		return err
	}
	h.disk.removeIfEmpty(path.Dir(hookFile(t.Unit)))
	// A hook that systemd still holds would delete the checkpoints if it found no binary.
	if err := h.reload(ctx); err != nil {
		return err
	}
	return h.disk.remove(migrationDir, handBackDir)
}

// restartOnPolicies returns once a kubelet has come up with the policies that its files name.
func (h *Host) restartOnPolicies(ctx context.Context, j *journal, record *migration) error {
	unit := record.Kubelet.Unit
	stale, err := h.staleCheckpoints(record)
	if err != nil {
		return err
	}
	if len(stale) > 0 || h.runningKubelet().PID == 0 {
		h.log.Info("restarting the kubelet", "unit", unit)
		if err := h.restartKubelet(ctx, unit); err != nil {
			return err
		}
	}
	var seen process
	var since time.Time
	return await(ctx, j.Timeout, func() error {
		if running := h.runningKubelet(); running != seen || !h.listens(ctx, startedSocket) {
			seen, since = running, time.Now()
		}
		if stale, err := h.staleCheckpoints(record); err != nil || len(stale) > 0 || seen.PID == 0 || time.Since(since) < settleTime {
			return fmt.Errorf("the kubelet did not stay up within %s (see `journalctl -u %s`)", j.Timeout, unit)
		}
		return nil
	})
}

// staleCheckpoints returns the policy that each checkpoint should name and does not.
func (h *Host) staleCheckpoints(record *migration) (map[string]string, error) {
	k, err := h.readKubelet(record.Kubelet)
	if err != nil {
		return nil, err
	}
	policies := k.Next().Config.Policies()
	maps.DeleteFunc(policies, func(name, policy string) bool {
		data, err := h.disk.read(path.Join(record.RootDir, name))
		return errors.Is(err, fs.ErrNotExist) || kubelet.PolicyOf(data) == policy
	})
	return policies, nil
}

// AlignCheckpoints runs before each start of a migrated node's kubelet. Where a policy has changed,
// it has the agent take up or lay down its grants first, and gives the kubelet a checkpoint that it accepts.
func (h *Host) AlignCheckpoints(ctx context.Context) error {
	record, err := load[migration](h.disk, migrationRecord)
	if record == nil {
		return err
	}
	stale, err := h.staleCheckpoints(record)
	if len(stale) == 0 {
		return err
	}
	// The kubelet's own are what to go back to until the agent has written newer ones.
	for name := range stale {
		if data, _ := h.disk.read(path.Join(record.RootDir, name)); strings.EqualFold(kubelet.PolicyOf(data), "static") {
			err = errors.Join(err, h.disk.write(path.Join(handBackDir, name), data, 0o600))
		}
	}
	if err := h.workloads.ExpectKubelet(ctx); err != nil {
		h.log.Warn("the agent was not told of the change; it will see it once the kubelet runs", "error", err)
	}
	for name, policy := range stale {
		if data, _ := h.disk.read(path.Join(handBackDir, name)); kubelet.PolicyOf(data) == policy {
			err = errors.Join(err, h.disk.write(path.Join(record.RootDir, name), data, 0o600))
		} else {
			err = errors.Join(err, h.disk.remove(path.Join(record.RootDir, name)))
		}
	}
	return err
}

func listens(ctx context.Context, socket string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	return err == nil && conn.Close() == nil
}
