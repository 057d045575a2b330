package parts

import (
	"context"
	"os/exec"
	"path/filepath"
)

// Promtool returns the path of Debian's promtool. Installing its package would start a server.
func (s Store) Promtool(ctx context.Context) (string, error) {
	const script = `apt-get download prometheus; dpkg-deb --fsys-tarfile *.deb | tar -x --strip-components=3 ./usr/bin/promtool; rm *.deb`
	dir, err := s.cached("promtool", []string{script}, func(dir string) error {
		cmd := exec.CommandContext(ctx, "sh", "-ec", script)
		cmd.Dir = dir
		_, err := Output(cmd)
		return err
	})
	return filepath.Join(dir, "promtool"), err
}

// Unpacked returns a folder with the files of Debian packages, which are not installed.
func (s Store) Unpacked(ctx context.Context, packages ...string) (string, error) {
	return s.cached(packages[0], packages, func(dir string) error {
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", `apt-get download "$@"; for deb in *.deb; do dpkg-deb -x $deb .; done; rm *.deb`, "sh"}, packages...)...)
		cmd.Dir = dir
		_, err := Output(cmd)
		return err
	})
}
