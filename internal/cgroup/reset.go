package cgroup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/workload"
)

// Reset says what ResetUnits must know of the node.
type Reset struct {
	Online, Possible cpuset.Set
	// Skip holds the IDs of the containers whose units must not be changed, since a hook injected their GPUs.
	Skip []string
}

// OutOfReach reports whether err says that there is no way to systemd, and that this process has never changed a unit.
func OutOfReach(err error) bool { return errors.As(err, new(systemd.OutOfReachError)) }

// ResetUnits makes sure that systemd holds no cpuset or lifted quota that a release has undone in
// the kernel, which a daemon-reload would bring back. It asks systemd, and so also finds what an
// earlier process left. Unless there is an error, all is reset but for the units that stays tells of.
func (w *Writer) ResetUnits(ctx context.Context, r Reset) (stays []string, err error) {
	if !w.tree.Systemd() {
		return nil, nil
	}
	units, err := w.tree.units()
	if err != nil {
		return nil, fmt.Errorf("list pod cgroups: %w", err)
	}
	for _, dir := range units {
		held, err := w.resetUnit(ctx, r, dir)
		switch {
		case err == nil || !exists(dir):
		case errors.Is(err, workload.ErrHookedGPU) || errors.Is(err, ErrLimitRaised):
			stays = append(stays, fmt.Sprintf("systemd keeps %s for %s, which a daemon-reload brings back until that ends: %v", held, filepath.Base(dir), err))
		default:
			return stays, err
		}
	}
	return stays, nil
}

// units returns the folders whose units the agent may have changed.
func (t *Tree) units() ([]string, error) {
	units := append([]string{t.root}, t.classDirs()...)
	pods, err := t.Pods()
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		slice := t.PodDir(workload.Pod{UID: uid, QoS: pods[uid]})
		// The agent changes a Burstable pod's units only after it has given its slice a cpuset.
		if cpus, _ := t.Group(slice).Set(CPUs); pods[uid] != workload.Guaranteed && (cpus.IsEmpty() || t.CgroupVersion() == 1) {
			continue
		}
		units = append(units, slice)
		names, _ := subfolders(slice) // the pod may have just ended
		for _, name := range names {
			if strings.HasSuffix(name, ".scope") {
				units = append(units, filepath.Join(slice, name))
			}
		}
	}
	return units, err
}

// resetUnit returns what systemd held, in the words of a unit file.
func (w *Writer) resetUnit(ctx context.Context, r Reset, dir string) (string, error) {
	held, properties, err := w.leftovers(ctx, r, dir)
	if err != nil || len(properties) == 0 {
		return "", err
	}
	for _, id := range r.Skip {
		if isLeafOf(filepath.Base(dir), id) {
			err = workload.ErrHookedGPU
		}
	}
	if err == nil {
		err = w.sync.checkMemory(ctx, dir)
	}
	// systemd would bring back a slice that the kubelet has removed.
	if err == nil && exists(dir) {
		ctx, cancel := context.WithTimeout(ctx, systemd.CallTimeout)
		defer cancel()
		err = w.sync.set(ctx, dir, properties...)
	}
	return strings.Join(held, " and "), err
}

// leftovers returns what systemd holds for a cgroup, and the properties that undo it.
func (w *Writer) leftovers(ctx context.Context, r Reset, dir string) (held []string, undo []systemd.Property, err error) {
	unit, group := filepath.Base(dir), w.tree.Group(dir)
	// A scope that was not given every CPU has the kubelet's set, or another plugin's.
	if cpus, _ := group.Set(CPUs); w.tree.systemdHasCpusets() && (strings.HasSuffix(unit, ".slice") || r.Online.IsSubsetOf(cpus)) {
		recorded, err := w.sync.units.Get(ctx, unit, systemd.AllowedCPUs)
		if err != nil {
			return nil, nil, err
		}
		if cpus := recorded.Set; !cpus.IsEmpty() && !r.Online.IsSubsetOf(cpus) {
			held, undo = append(held, "AllowedCPUs="+cpus.String()), append(undo, SetValue(CPUs, r.Possible).property)
		}
	}
	// Without the controller there is no quota.
	if quota, err := group.bandwidth(); err == nil && quota.Limited() {
		recorded, err := w.sync.units.Get(ctx, unit, systemd.CPUQuota)
		if err != nil {
			return nil, nil, err
		}
		if recorded.Number == systemd.Infinity {
			held, undo = append(held, "a lifted CPU quota"), append(undo, QuotaValue(quota).property)
		}
	}
	return held, undo, nil
}
