package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"stowage.dev/stowage/internal/kubelet"
)

// locate finds the kubelet: the running one, or else by the files that options or the record name.
func (h *Host) locate(ctx context.Context, options Options, installed *record) (*kubelet.Kubelet, target, error) {
	named := target{cmp.Or(options.KubeletUnit, kubelet.DefaultUnit), options.KubeletConfig, options.KubeletConfigDir}
	for _, name := range []string{named.ConfigFile, named.ConfigDir} {
		if name != "" && !path.IsAbs(name) {
			return nil, target{}, fmt.Errorf("give the kubelet's %q as an absolute path", name)
		}
	}
	// While an image is built, /proc may be the builder's.
	if h.booted() {
		k, err := kubelet.Running(os.DirFS(h.disk.root))
		if err == nil {
			if named.ConfigFile != "" && named.ConfigFile != k.ConfigFile || named.ConfigDir != "" && named.ConfigDir != k.ConfigDir {
				return nil, target{}, fmt.Errorf("the running kubelet has --config=%q and --config-dir=%q: leave out --kubelet-config and --kubelet-config-dir", k.ConfigFile, k.ConfigDir)
			}
			unit, err := h.unitOf(ctx, k.PID, named.Unit)
			return k, target{unit, k.ConfigFile, k.ConfigDir}, err
		}
		if !errors.Is(err, kubelet.ErrNotFound) {
			return nil, target{}, err
		}
	}
	if named.pointerFile() == "" {
		if installed == nil {
			return nil, target{}, fmt.Errorf("%w: start it, or name its files with --kubelet-config or --kubelet-config-dir", kubelet.ErrNotFound)
		}
		named = installed.Kubelet
	}
	k, err := h.readKubelet(named)
	return k, named, err
}

// unitOf returns the unit whose restart restarts the kubelet and nothing larger.
func (h *Host) unitOf(ctx context.Context, pid int, expected string) (string, error) {
	candidate := kubelet.ServiceOf(os.DirFS(h.disk.root), pid)
	if candidate == expected {
		return expected, nil
	}
	candidate = cmp.Or(candidate, expected) // the kubelet can move itself out of its unit's cgroup
	for _, unit := range []string{candidate, expected} {
		main, err := h.services(ctx, "show", "--property=MainPID", unit)
		if err != nil {
			return "", err
		}
		if strings.TrimPrefix(main, "MainPID=") == strconv.Itoa(pid) {
			return unit, nil
		}
	}
	return "", fmt.Errorf("the kubelet (pid %d) is not run by %s or a unit of its own, so it cannot be restarted: name its unit with --kubelet-unit", pid, expected)
}

// runningKubelet returns the zero process when there is none. It reads no
// configuration, so it finds a kubelet whose files have been broken since it started.
func (h *Host) runningKubelet() process {
	pid, ok := kubelet.PID(os.DirFS(h.disk.root))
	if !ok || !h.booted() {
		return process{}
	}
	return process{h.boot(), pid}
}
