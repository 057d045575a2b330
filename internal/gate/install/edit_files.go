package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
)

// edit is a change to the kubelet's configuration: a drop-in where it has a --config-dir, and else values in its main file.
type edit struct {
	dropIn, text string
	values       []value
	// backupSuffix names the main file's original. It lies beside that file, and so lasts as long as the edit does.
	backupSuffix string
	// stands reports whether a main file still holds the edit.
	stands func(config []byte) bool
}

func (e edit) file(t target) string {
	if t.ConfigDir != "" {
		return path.Join(t.ConfigDir, e.dropIn)
	}
	return t.ConfigFile
}

func (h *Host) makeEdit(e edit, t target) (err error) {
	name := e.file(t)
	if t.ConfigDir != "" {
		return h.disk.write(name, []byte(e.text), 0o644)
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("edit %s: %w", name, err)
		}
	}()
	original, err := h.disk.read(name)
	if err != nil {
		return err
	}
	edited, err := setValues(original, e.values)
	if err != nil {
		return err
	}
	if !e.holdsFirst(original) {
		if err := h.disk.write(name+e.backupSuffix, original, 0o600); err != nil {
			return err
		}
	}
	return h.disk.write(name, edited, 0o644)
}

// holdsFirst reports whether config has the edit's first value, which is the one that marks it.
func (e edit) holdsFirst(config []byte) bool {
	values, err := readValues(config)
	return err == nil && string(values[e.values[0].key]) == e.values[0].json
}

func (h *Host) undoEdit(e edit, t target) error {
	if t.ConfigDir != "" {
		if err := h.disk.remove(e.file(t)); err != nil {
			return err
		}
	}
	if t.ConfigFile != "" {
		if err := h.restoreMainFile(e, t.ConfigFile); err != nil {
			return fmt.Errorf("restore %s: %w", t.ConfigFile, err)
		}
	}
	return nil
}

// restoreMainFile restores the original byte for byte. If someone has edited the
// file since, it keeps their edits and restores only the edit's values.
func (h *Host) restoreMainFile(e edit, name string) error {
	backup := name + e.backupSuffix
	current, err := h.disk.read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !e.stands(current) {
		return h.disk.remove(backup) // replaced since, as kubeadm does in an upgrade
	}
	original, err := h.disk.read(backup)
	if errors.Is(err, fs.ErrNotExist) {
		original = []byte("{}") // the kubelet's defaults are all that is left
	} else if err != nil {
		return err
	}
	restored := original
	if edited, err := setValues(original, e.values); err != nil || !bytes.Equal(edited, current) {
		if restored, err = restoreValues(current, original, e.values); err != nil {
			return err
		}
	}
	if err := h.disk.write(name, restored, 0o644); err != nil {
		return err
	}
	return h.disk.remove(backup)
}
