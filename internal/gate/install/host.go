// Package install is the one editor of the kubelet. It puts the pull gate on a host, upgrades it and takes
// it off again, and moves the CPU and memory policies between the kubelet and the agent.
//
// A kubelet whose image socket is missing does not start, so every step keeps one
// rule: the kubelet's pointer to the gate is written last and removed first.
// A caller only plans a change and writes it to a journal. A unit on the host
// carries it out, and undoes it if it fails or was interrupted.
package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/notify"
)

// Host is the machine that this process sees at /.
type Host struct {
	disk      disk
	services  serviceManager
	gate      prober
	images    func(ctx context.Context, socket string) error
	listens   func(ctx context.Context, socket string) bool
	workloads Workloads
	// allowGPUDisruption and byAgent are those of the change in hand.
	allowGPUDisruption, byAgent bool
	// executable is the binary to install, outside of disk.
	executable string
	log        *slog.Logger
}

// serviceManager runs one systemctl command and returns its output.
type serviceManager func(ctx context.Context, args ...string) (string, error)

// prober reports on the gate, and fails unless the runtime answers through it.
type prober func(ctx context.Context) (gateapi.Status, error)

// NewHost returns this machine, onto which this very binary is installed.
func NewHost(workloads Workloads, log *slog.Logger) *Host {
	return &Host{
		disk:       disk{root: "/", inspect: inspectFilesystem, sync: (*os.File).Sync},
		services:   systemctl,
		gate:       probeGate,
		images:     probeImages,
		listens:    listens,
		workloads:  workloads,
		executable: "/proc/self/exe",
		log:        log,
	}
}

func systemctl(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "systemctl", args...)
	// systemctl ignores commands where it suspects a chroot, and a pod reaches the host through one.
	cmd.Env = append(os.Environ(), "SYSTEMD_IGNORE_CHROOT=1")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, strings.Join(strings.Fields(string(exit.Stderr)), " "))
	}
	if err != nil {
		return "", fmt.Errorf("systemctl %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}

func probeGate(ctx context.Context) (gateapi.Status, error) {
	client, err := gateapi.NewClient(gateapi.DefaultSocket)
	if err != nil {
		return gateapi.Status{}, err
	}
	defer func() { _ = client.Close() }()
	status, err := client.Status(ctx)
	if err != nil {
		return status, err
	}
	if err := probeImages(ctx, gateapi.DefaultSocket); err != nil {
		return status, fmt.Errorf("the runtime at %s does not answer through the gate: %w", status.Upstream, err)
	}
	return status, nil
}

// probeImages makes the call that a starting kubelet needs to succeed.
func probeImages(ctx context.Context, socket string) error {
	conn, err := gateapi.Dial(socket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_, err = runtimeapi.NewImageServiceClient(conn).ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	return err
}

// run stops at the first systemctl command that fails. Each is given as words.
func (h *Host) run(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if _, err := h.services(ctx, strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

// booted reports whether systemd runs, which it does not while a node image is built.
func (h *Host) booted() bool { return h.disk.exists("/run/systemd/system") }

const pollPeriod = 500 * time.Millisecond

// await calls check until it passes, and otherwise returns its last complaint.
func await(ctx context.Context, limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if !notify.Sleep(ctx, pollPeriod) {
			return ctx.Err()
		}
	}
}
