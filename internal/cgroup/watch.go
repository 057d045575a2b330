package cgroup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/fsnotify/fsnotify"

	"stowage.dev/stowage/internal/workload"
)

// Watch calls changed when anyone writes the fence or the pool, as a starting
// kubelet does, and when a Guaranteed pod gets a cgroup. It returns when ctx ends.
func (t *Tree) Watch(ctx context.Context, changed func()) error {
	return t.watch(ctx, func(string) bool { return true }, changed)
}

// Watch is the tree's, but passes over a write that leaves a cpuset as the last pass did. Most are w's own, or systemd's echo of those.
func (w *Writer) Watch(ctx context.Context, changed func()) error {
	return w.tree.watch(ctx, w.differs, changed)
}

func (w *Writer) differs(dir string) bool {
	left := w.classes.Load()
	now, err := w.tree.Group(dir).Set(CPUs)
	return left == nil || err != nil || !now.Equal((*left)[dir])
}

func (t *Tree) watch(ctx context.Context, differs func(dir string) bool, changed func()) (err error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch cgroups: %w", err)
	}
	defer func() { err = errors.Join(err, watcher.Close()) }()
	for _, qos := range []workload.QoS{workload.Guaranteed, workload.Burstable, workload.BestEffort} {
		if err := watcher.Add(t.classDir(qos)); err != nil {
			return fmt.Errorf("watch %s: %w", t.classDir(qos), err)
		}
	}
	changed() // for a write before the watch began
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-watcher.Events:
			dir, name := filepath.Split(event.Name)
			if File(name) == CPUs && differs(filepath.Clean(dir)) || event.Has(fsnotify.Create) && filepath.Clean(dir) == t.root {
				changed()
			}
		case <-watcher.Errors: // events were lost
			changed()
		}
	}
}
