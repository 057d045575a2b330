package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

// filesystem is what matters about the place of a file.
type filesystem struct {
	id               unix.Fsid
	readOnly, noExec bool
	// volatile filesystems may be empty after a reboot.
	volatile bool
}

func inspectFilesystem(dir string) (filesystem, error) {
	var s unix.Statfs_t
	if err := unix.Statfs(dir, &s); err != nil {
		return filesystem{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return filesystem{
		id:       s.Fsid,
		readOnly: s.Flags&unix.ST_RDONLY != 0,
		noExec:   s.Flags&unix.ST_NOEXEC != 0,
		volatile: slices.Contains([]uint32{unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC}, uint32(s.Type)),
	}, nil
}

// filesystemOf also answers for a name that does not exist yet.
func (d disk) filesystemOf(name string) (filesystem, error) {
	for dir := d.follow(name); ; dir = path.Dir(dir) {
		if f, err := d.inspect(dir); !errors.Is(err, fs.ErrNotExist) || dir == "/" {
			return f, err
		}
	}
}

// checkHost refuses a host that cannot hold the gate, before anything is written.
func (h *Host) checkHost(noRestart bool) error {
	hasSystemd := h.disk.exists("/usr/lib/systemd/systemd") || h.disk.exists("/lib/systemd/systemd")
	switch {
	case !h.booted() && !hasSystemd:
		return errors.New("this host does not run systemd, and the gate needs a socket unit to start before the kubelet (from a pod, the host is seen only with hostPID)")
	case !h.booted() && !noRestart:
		return errors.New("systemd is not running on this host: use --no-restart to prepare a node image")
	case !h.disk.exists("/bin/sh"):
		return errors.New("this host has no /bin/sh, which the gate's unit needs to fall back on another binary")
	}
	for _, dir := range []string{unitDir, binDir} {
		f, err := h.disk.filesystemOf(dir)
		switch {
		case err != nil:
			return err
		case f.readOnly:
			return fmt.Errorf("%s is on a read-only filesystem, so this host cannot hold the gate", dir)
		case f.noExec && dir == binDir:
			return fmt.Errorf("%s is mounted noexec: mount a filesystem that allows programs at %s", dir, stateDir)
		}
	}
	return nil
}

// checkKubelet refuses a kubelet that the pointer would not reach, or would outlive the gate for.
func (h *Host) checkKubelet(k *kubelet.Kubelet, t target) error {
	switch c := k.Config; {
	case k.Flags.Has("image-service-endpoint"):
		return flagOverrides("image-service-endpoint", endpointKey)
	case k.Flags.Has("serialize-image-pulls") && c.SerializeImagePulls:
		return flagOverrides("serialize-image-pulls", "serializeImagePulls")
	case k.Flags.Has("registry-qps") && c.RegistryPullQPS != 0:
		return flagOverrides("registry-qps", "registryPullQPS")
	}
	return h.checkEdit(gateEdit, t)
}

// checkEdit refuses an edit that cannot be written, or that could outlast the units on which it depends.
func (h *Host) checkEdit(e edit, t target) error {
	switch {
	case e.file(t) == "":
		return errors.New("the kubelet has neither --config nor --config-dir, so there is no file to edit: give it one")
	case !plainWord.MatchString(t.Unit) || path.Base(t.Unit) != t.Unit || path.Ext(t.Unit) != ".service":
		return fmt.Errorf("%q is not the name of a systemd service: give one such as kubelet.service", t.Unit)
	}
	pointer, err := h.disk.filesystemOf(e.file(t))
	if err != nil {
		return err
	}
	if pointer.readOnly {
		return fmt.Errorf("%s is on a read-only filesystem, so the kubelet cannot be edited", e.file(t))
	}
	units, err := h.disk.filesystemOf(unitDir)
	if err != nil {
		return err
	}
	if units.volatile && units.id != pointer.id {
		return fmt.Errorf("%s may not survive a reboot while %s does, and the kubelet would then not start", unitDir, e.file(t))
	}
	if t.ConfigDir != "" {
		return nil
	}
	config, err := h.disk.read(t.ConfigFile)
	if err == nil {
		_, err = setValues(config, e.values)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.ConfigFile, err)
	}
	return nil
}

func flagOverrides(flag, field string) error {
	return fmt.Errorf("the kubelet's flag --%s overrides its files: move the value to %s in its configuration file and restart it", flag, field)
}

// plainWord needs no quoting in a unit or in a shell.
var plainWord = regexp.MustCompile(`^[\w/][\w/.@+:-]*$`)

func (h *Host) checkUpstream(upstream string) error {
	if !path.IsAbs(upstream) || !plainWord.MatchString(upstream) {
		return fmt.Errorf("the image service %q is not a plain absolute socket path: give one with --upstream", upstream)
	}
	own, other := h.disk.follow(gateapi.DefaultSocket), h.disk.follow(upstream)
	ownInfo, _ := os.Stat(own)
	otherInfo, _ := os.Stat(other)
	if own == other || os.SameFile(ownInfo, otherInfo) {
		return fmt.Errorf("the gate would be its own upstream, since the kubelet's own configuration names %s: remove it there, or give the runtime's socket with --upstream", upstream)
	}
	return nil
}
