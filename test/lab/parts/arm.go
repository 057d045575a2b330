package parts

import (
	"context"
	"os/exec"
	"path/filepath"
)

// ArmEmulator returns the path of a program that runs arm64 binaries.
func (s Store) ArmEmulator(ctx context.Context) (string, error) {
	dir, err := s.Unpacked(ctx, "qemu-user-static")
	return filepath.Join(dir, "usr/bin/qemu-aarch64-static"), err
}

// ArmMachine returns the path of hwloc's capture of a Kunpeng 920 server, from Debian's source package.
func (s Store) ArmMachine(ctx context.Context) (string, error) {
	const script = `mkdir -p lists/partial
apt-get indextargets --format 'deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(REPO_URI) $(CODENAME) main' 'Codename: ` + suite + `' 'Origin: Debian' | head -1 >own.list
apt="apt-get -o Dir::Etc::SourceList=$PWD/own.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/lists"
$apt update; $apt source --download-only hwloc
tar -xOf hwloc_*.orig.tar.bz2 --wildcards '*/128arm-2pa2n8cluster4co.tar.bz2' >machine.tar.bz2; rm -r lists hwloc_*`
	dir, err := s.cached("arm-machine", []string{script}, func(dir string) error {
		cmd := exec.CommandContext(ctx, "sh", "-ec", script)
		cmd.Dir = dir
		_, err := Output(cmd)
		return err
	})
	return filepath.Join(dir, "machine.tar.bz2"), err
}
