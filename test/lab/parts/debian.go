package parts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	suite         = "bookworm"
	guestPackages = "apt,systemd,systemd-sysv,dbus,kmod,iproute2,procps,busybox-static,containernetworking-plugins"

	// unpackScript runs inside the new root. Installing these packages would
	// build an initramfs that the guest does not need, and enable services.
	unpackScript = `set -e; mkdir /unpack; cd /unpack
kernel=$(apt-cache depends linux-image-6.12-cloud-amd64 | sed -n "s/.*Depends: //p")
apt-get download $kernel etcd-server irqbalance libglib2.0-0 libnuma1
for deb in *.deb; do dpkg-deb -x $deb .; done
mv lib/modules /usr/lib/; mv boot/vmlinuz-* /boot/vmlinuz; mv usr/bin/etcd /boot/etcd
mv usr/sbin/irqbalance /usr/sbin/; mv usr/lib/*/libglib-* usr/lib/*/libnuma.* /usr/lib/
depmod $(ls /usr/lib/modules); rm -r /unpack`

	// Debian's 6.12 has neither the cpuset nor the memory controller of cgroup v1; the suite's own 6.1 has both.
	unpackOldScript = `set -e; mkdir /unpack; cd /unpack
kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n "s/.*Depends: //p")
apt-get download $kernel etcd-server containerd runc
for deb in *.deb; do dpkg-deb -x $deb .; done
mv lib/modules /usr/lib/; mv boot/vmlinuz-* /boot/vmlinuz; mv usr/bin/etcd /boot/etcd
mv usr/bin/containerd usr/bin/containerd-shim-runc-v2 usr/bin/ctr usr/sbin/runc /usr/local/bin/
depmod $(ls /usr/lib/modules); rm -r /unpack`
)

// Debian is the folder of what the lab takes from Debian.
type Debian string

// Root is a tar archive of the guest's root, without the lab's own files.
func (d Debian) Root() string { return filepath.Join(string(d), "root.tar") }

// Kernel is the guest's kernel, which has the drivers for its root disk built in.
func (d Debian) Kernel() string { return filepath.Join(string(d), "vmlinuz") }

// Etcd runs on the host.
func (d Debian) Etcd() string { return filepath.Join(string(d), "etcd") }

// Busybox is static, and is all that the lab's workload image holds.
func (d Debian) Busybox() string { return filepath.Join(string(d), "busybox") }

// Debian bootstraps the guest's root from the host's own Debian mirrors.
func (s Store) Debian(ctx context.Context) (Debian, error) {
	return s.bootstrap(ctx, "debian", unpackScript)
}

// OldDebian is Debian with a kernel for cgroup v1, and with Debian's containerd and runc in the root.
func (s Store) OldDebian(ctx context.Context) (Debian, error) {
	return s.bootstrap(ctx, "old-debian", unpackOldScript)
}

func (s Store) bootstrap(ctx context.Context, name, unpack string) (Debian, error) {
	dir, err := s.cached(name, []string{suite, guestPackages, unpack}, func(dir string) error {
		needs := []string{"mmdebstrap", "debian-archive-keyring"}
		if os.Geteuid() != 0 {
			needs = append(needs, "uidmap")
		}
		if err := Need(ctx, needs...); err != nil {
			return err
		}
		root := Debian(dir).Root()
		args := []string{
			"--variant=essential", "--include=" + guestPackages,
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
			`--customize-hook=chroot "$1" sh -c '` + unpack + `'`,
			suite, root,
		}
		targets, _ := Output(exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(ORIGIN) $(CODENAME) $(REPO_URI)"))
		if err := run(ctx, "mmdebstrap", append(args, mirrors(targets)...)...); err != nil {
			return err
		}
		return run(ctx, "tar", "-xf", root, "-C", dir, "--no-same-owner", "--transform", "s,.*/,,", "./boot/vmlinuz", "./boot/etcd", "./usr/bin/busybox")
	})
	return Debian(dir), err
}

// mirrors turns apt's "origin codename URI" lines into sources for the guest's
// suite. It returns none, and so leaves mmdebstrap to its defaults, unless the
// host has both the main archive and the security archive, which holds the kernel.
func mirrors(targets string) []string {
	var main, security string
	for line := range strings.Lines(targets) {
		switch f := strings.Fields(line); {
		case len(f) != 3 || f[0] != "Debian":
		case strings.HasSuffix(f[1], "-security"):
			security = f[2]
		case !strings.Contains(f[1], "-"):
			main = f[2]
		}
	}
	if main == "" || security == "" {
		return nil
	}
	return []string{"deb " + main + " " + suite + " main", "deb " + security + " " + suite + "-security main"}
}
