package cgroup

import (
	"context"
	"errors"

	"stowage.dev/stowage/cpuset"
)

// Fence keeps all pods off the reserved CPUs, for a caller that knows nothing else of the layout. It writes only the
// kernel's file, so it must be repeated whenever the kubelet or systemd resets that. Cgroup v1 may refuse it.
func (t *Tree) Fence(online, reserved cpuset.Set) error {
	root := t.Group(t.root)
	have, err := root.Set(CPUs)
	if have.IsEmpty() {
		have = online
	}
	if rest := have.Difference(reserved); err == nil && have.Overlaps(reserved) && rest.Overlaps(online) {
		return root.write(CPUs, rest.String())
	}
	return err
}

// ConfineUnit gives a unit of the host, such as system.slice, a cpuset.
func (w *Writer) ConfineUnit(ctx context.Context, dir string, cpus cpuset.Set) error {
	if !w.tree.systemdHasCpusets() {
		return errors.New("confining the host's services needs cgroup v2 and the systemd driver")
	}
	ctx, cancel := context.WithTimeout(ctx, setTimeout)
	defer cancel()
	if err := w.sync.checkMemory(ctx, dir); err != nil {
		return err
	}
	value := SetValue(CPUs, cpus)
	return errors.Join(w.sync.set(ctx, dir, value.property), w.tree.Group(dir).write(CPUs, value.Text))
}
