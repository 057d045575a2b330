package gate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"stowage.dev/stowage/internal/host"
)

// The files of a gate's state folder.
const (
	limitsFile = "limits.json"
	pinsFile   = "pins.json"
	hiddenFile = "hidden.json"
)

// StateFiles returns the files that a gate may leave in its state folder.
func StateFiles(dir string) []string {
	return []string{filepath.Join(dir, limitsFile), filepath.Join(dir, pinsFile), filepath.Join(dir, hiddenFile)}
}

// stateVersion changes only when an older gate must not act on what a newer one stored.
const stateVersion = 1

type stored[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// load returns nil for what was never stored, or where dir is "".
func load[T any](dir, name string) (*T, error) {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if dir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var s stored[T]
	if err = cmp.Or(err, json.Unmarshal(data, &s)); err == nil && s.Version != stateVersion {
		err = fmt.Errorf("it has version %d, and this program reads version %d", s.Version, stateVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", filepath.Join(dir, name), err)
	}
	return &s.Data, nil
}

// save does nothing where dir is "".
func save[T any](dir, name string, value T) error {
	data, err := json.Marshal(stored[T]{stateVersion, value})
	if dir == "" || err != nil {
		return err
	}
	return host.UpdateFile(filepath.Join(dir, name), data)
}
