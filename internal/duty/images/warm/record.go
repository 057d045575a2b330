package warm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/host"
)

// private is an image that was pulled here with a login, and that the kubelet is not known to have pulled since.
type private struct {
	gateapi.HiddenImage
	Shared bool `json:"shared,omitempty"`
	// Hidden is true once the gate was told to hide it. The gate drops it when the kubelet pulls it.
	Hidden bool `json:"hidden,omitempty"`
}

const recordVersion = 1

type recordFile struct {
	Version int       `json:"version"`
	Images  []private `json:"images"`
}

// record keeps the private images in a file. It is safe for concurrent use.
type record struct {
	path string

	mu sync.Mutex
	// exists is true once the file was read or written.
	exists  bool
	entries []private
}

// open reports whether there is a record.
func (r *record) open() (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.exists {
		return true, nil
	}
	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var file recordFile
	if err = cmp.Or(err, json.Unmarshal(data, &file)); err != nil || file.Version != recordVersion {
		return false, fmt.Errorf("%s is damaged or from a newer Stowage; remove the private warm images from the node, and then that file", r.path)
	}
	r.exists, r.entries = true, file.Images
	return true, nil
}

func (r *record) list() []private {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries
}

// replace takes the zero value for no entry.
func (r *record) replace(was, next private) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := slices.DeleteFunc(slices.Clone(r.entries), func(entry private) bool { return entry == was || entry == next })
	if next != (private{}) {
		entries = append(entries, next)
	}
	return r.write(entries)
}

func (r *record) save(entries []private) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.write(entries)
}

func (r *record) write(entries []private) error {
	data, err := json.Marshal(recordFile{recordVersion, entries})
	if err = cmp.Or(err, host.UpdateFile(r.path, data)); err != nil {
		return fmt.Errorf("record the private images: %w", err)
	}
	r.exists, r.entries = true, entries
	return nil
}

// tidy removes an empty record if unwanted is true.
func (r *record) tidy(unwanted bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !unwanted || !r.exists || len(r.entries) > 0 {
		return nil
	}
	r.exists = false
	return host.RemoveFile(r.path)
}
