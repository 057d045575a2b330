package host

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// ReplaceFile leaves path with its old or its new content, also after a power cut. Only root can read it.
func ReplaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	// A crash leaves the library's temporary file behind.
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+filepath.Base(path)+"[0-9]*")
	for _, name := range leftovers {
		_ = os.Remove(filepath.Join(dir, name)) // one that stays does no harm
	}
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}

// UpdateFile is ReplaceFile, unless that would change nothing.
func UpdateFile(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return ReplaceFile(path, data)
}

// RemoveFile makes sure that path is gone, which it may be already.
func RemoveFile(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// CopyProgram makes to a copy of a Go program, unless it is one. Their build IDs, which are at their start, tell.
func CopyProgram(from, to string) error {
	head := func(name string) string {
		f, err := os.Open(name)
		if err != nil {
			return ""
		}
		defer func() { _ = f.Close() }()
		data, _ := io.ReadAll(io.LimitReader(f, 32<<10))
		return string(data)
	}
	if own := head(from); own != "" && own == head(to) {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	next, err := renameio.NewPendingFile(to, renameio.WithStaticPermissions(0o755), renameio.WithTempDir(filepath.Dir(to)))
	if err != nil {
		return err
	}
	defer func() { _ = next.Cleanup() }()
	if _, err := io.Copy(next, source); err != nil {
		return err
	}
	return next.CloseAtomicallyReplace()
}
