package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/report"
)

// The outcomes of a migration.
const (
	TakenOver   Outcome = "Stowage has taken over the kubelet's CPU and memory policies. No container was restarted."
	HandedBack  Outcome = "The kubelet has its CPU and memory policies back. No container was restarted."
	NothingToDo Outcome = "There is nothing to do: the policies are already where they should be."
)

var migrationValues = []value{{"cpuManagerPolicy", `"none"`}, {"memoryManagerPolicy", `"None"`}, {"cpuManagerPolicyOptions", ""}}

const migrationLines = "cpuManagerPolicy: none\nmemoryManagerPolicy: None\ncpuManagerPolicyOptions: null\n"

// migrationEdit leaves the reservation alone, so that allocatable stays as it is.
func (h *Host) migrationEdit(t target) edit {
	return edit{
		dropIn: kubelet.MigrationDropIn, backupSuffix: kubelet.MigrationBackupSuffix, values: migrationValues,
		text: migrationHeader + "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + migrationLines,
		stands: func(config []byte) bool {
			values, _ := readValues(config)
			return h.disk.exists(t.ConfigFile+kubelet.MigrationBackupSuffix) && string(values["cpuManagerPolicy"]) != `"static"` && string(values["memoryManagerPolicy"]) != `"Static"`
		},
	}
}

// Migrate takes the policies over from the kubelet, or with back hands them back. After
// an error they are where they were, or the host is still putting them there.
func (h *Host) Migrate(ctx context.Context, options Options, back bool) (Outcome, error) {
	h.allowGPUDisruption, h.byAgent = options.AllowGPUDisruption, options.ByAgent && !options.Unchecked
	unlock, err := h.settle(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	j, plan := h.planMigration(ctx, options, back)
	if len(plan.Obstacles) > 0 {
		return "", errors.New("nothing was changed, since " + strings.Join(plan.Obstacles, "; and "))
	}
	if j == nil {
		return NothingToDo, h.tidy(ctx)
	}
	if j.Want.Binary, err = binaryName(h.executable); err != nil {
		return "", err
	}
	if err := h.submit(ctx, j, unlock); err != nil || back {
		return HandedBack, err
	}
	return TakenOver, nil
}

// PlanMigration says what Migrate would do, and changes nothing.
func (h *Host) PlanMigration(ctx context.Context, options Options, back bool) report.Migration {
	h.allowGPUDisruption = options.AllowGPUDisruption
	_, plan := h.planMigration(ctx, options, back)
	return plan
}

// planMigration returns no journal where there is nothing to do.
func (h *Host) planMigration(ctx context.Context, options Options, back bool) (*journal, report.Migration) {
	k, t, unlocated := h.locate(ctx, options, nil)
	if unlocated == nil && (back && !h.disk.exists(migrationRecord) || !back && !k.Config.Pins()) {
		return nil, report.Migration{}
	}
	j := &journal{Action: takeOver, Timeout: cmp.Or(options.Timeout, DefaultTimeout), Want: record{Kubelet: t}, Targets: []target{t}}
	var plan report.Migration
	block := func(err error) {
		if err != nil {
			plan.Obstacles = append(plan.Obstacles, err.Error())
		}
	}
	if back {
		j.Action = handBack
	}
	if unlocated == nil && back && k.Config.Pins() { // another tool has put the old file back
		plan.Changes = []string{"remove " + hookFile(t.Unit)}
		block(h.checkReload(ctx))
		return j, plan
	}
	plan, err := h.workloads.Migration(ctx, back)
	if !options.Unchecked {
		block(err)
	}
	if err := cmp.Or(h.checkHost(false), unlocated); err != nil {
		block(cannotEdit(err, back))
		return j, plan
	}
	block(cannotEdit(h.checkEditable(k, t), back))
	// A migration is never urgent, so it does not go ahead unchecked.
	byAgent := h.byAgent
	h.byAgent = !options.Unchecked
	block(h.checkReload(ctx))
	_, err = h.checkRestart(ctx)
	block(err)
	h.byAgent = byAgent

	file, checkpoints := h.migrationEdit(t).file(t), kubelet.CPUCheckpoint+" and "+kubelet.MemoryCheckpoint+" in "+k.RootDir
	plan.Changes = []string{
		"write " + hookFile(t.Unit) + ", which keeps the kubelet's checkpoints in step with its policies",
		"set " + strings.ReplaceAll(strings.TrimSpace(migrationLines), "\n", ", ") + " in " + file,
		"restart " + t.Unit + ", without " + checkpoints,
	}
	if back {
		plan.Changes = []string{"undo the edit of " + file, "restart " + t.Unit + ", with these grants as " + checkpoints, "remove " + hookFile(t.Unit)}
	}
	return j, plan
}

func cannotEdit(err error, back bool) error {
	if err == nil || back {
		return err
	}
	return fmt.Errorf("the kubelet cannot be edited here (%w). Have the platform's own tooling stop it, give it `%s`, delete its %s and %s, and start it",
		err, strings.ReplaceAll(strings.TrimSpace(migrationLines), "\n", "`, `"), kubelet.CPUCheckpoint, kubelet.MemoryCheckpoint)
}

func (h *Host) checkEditable(k *kubelet.Kubelet, t target) error {
	for flag, field := range map[string]string{"cpu-manager-policy": "cpuManagerPolicy", "cpu-manager-policy-options": "cpuManagerPolicyOptions", "memory-manager-policy": "memoryManagerPolicy"} {
		if k.Flags.Has(flag) {
			return flagOverrides(flag, field)
		}
	}
	return h.checkEdit(h.migrationEdit(t), t)
}
