package cgroup

import "sync"

// Host finds the kubelet's cgroups on first use, since a starting kubelet may not have made them yet.
type Host struct {
	// Mount is where the hierarchy is mounted, and Root returns the kubelet's cgroupRoot.
	Mount string
	Root  func() string
	// Files is nil for the kernel's.
	Files Files
	Units Units
	// Journal is a folder that lasts until a reboot, for the Writer's notes of its partitions.
	Journal string

	mu     sync.Mutex
	writer *Writer
}

// Writer returns the node's one Writer.
func (h *Host) Writer() (*Writer, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.writer == nil {
		tree, err := FindTree(h.Mount, h.Root())
		if err != nil {
			return nil, err
		}
		if h.Files != nil {
			tree = tree.WithFiles(h.Files)
		}
		h.writer = NewWriter(tree, h.Units).WithPartitions(h.Journal)
	}
	return h.writer, nil
}
