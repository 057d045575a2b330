package parts

import (
	"context"
	"embed"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

//go:embed all:guest all:old all:older-containerd all:oldest-kubernetes
var guestFiles embed.FS

// Disk describes the guest's only disk.
type Disk struct {
	Debian Debian
	// Layers name the folders whose files go over those under guest/.
	Layers []string
	// Programs are files of the host that go to /usr/local/bin.
	Programs []string
	// Files, by their path in the guest, add to or replace those under guest/.
	Files map[string][]byte
}

// Write makes a sparse ext4 image at path. It takes seconds, so each lab gets a new one.
func (d Disk) Write(ctx context.Context, path string) error {
	root := path + ".root"
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(root)
	if err := run(ctx, "tar", "-xpf", d.Debian.Root(), "-C", root, "--no-same-owner", "--exclude", "./dev/*", "--exclude", "./boot/*"); err != nil {
		return err
	}
	if err := run(ctx, "cp", append([]string{"-L", "-t", filepath.Join(root, "usr/local/bin")}, d.Programs...)...); err != nil {
		return err
	}
	if err := d.writeFiles(root); err != nil {
		return err
	}
	if err := chooseUnits(filepath.Join(root, "etc/systemd/system")); err != nil {
		return err
	}
	mkfs := exec.CommandContext(ctx, "/sbin/mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=1", "-d", root, path, "8G")
	mkfs.SysProcAttr = AsRoot(&syscall.SysProcAttr{})
	_, err := Output(mkfs)
	return err
}

func (d Disk) writeFiles(root string) error {
	write := func(name string, data []byte) error {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		return os.WriteFile(name, data, 0o644)
	}
	for _, layer := range append([]string{"guest"}, d.Layers...) {
		err := fs.WalkDir(guestFiles, layer, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := guestFiles.ReadFile(name)
			if err != nil {
				return err
			}
			return write(name[len(layer):], data)
		})
		if err != nil {
			return err
		}
	}
	for name, data := range d.Files {
		if err := write(name, data); err != nil {
			return err
		}
	}
	return nil
}

// chooseUnits enables the node's services, and masks what would only cost emulated time.
func chooseUnits(dir string) error {
	for _, unit := range []string{"quota.slice", "lab-network.service", "labguest.service", "containerd.service", "kubelet.service"} {
		if err := os.Symlink("../"+unit, filepath.Join(dir, "multi-user.target.wants", unit)); err != nil {
			return err
		}
	}
	for _, unit := range []string{
		"getty.target", "serial-getty@.service", "timers.target", "systemd-logind.service", "systemd-user-sessions.service",
		"systemd-firstboot.service", "systemd-sysusers.service", "systemd-pstore.service", "systemd-random-seed.service",
		"systemd-update-utmp.service", "systemd-update-utmp-runlevel.service", "systemd-remount-fs.service",
		"kmod-static-nodes.service", "systemd-tmpfiles-setup-dev.service", "modprobe@.service", "e2scrub_reap.service",
		"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-kernel-config.mount", "sys-fs-fuse-connections.mount",
		"proc-sys-fs-binfmt_misc.automount", "systemd-binfmt.service", "dev-mqueue.mount",
	} {
		if err := os.Symlink("/dev/null", filepath.Join(dir, unit)); err != nil {
			return err
		}
	}
	return nil
}
