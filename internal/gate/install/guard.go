package install

import (
	"context"
	"fmt"
	"strings"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/kubelet/restart"
	"stowage.dev/stowage/internal/report"
)

// Workloads is what the installer must know of the node's pods, so as to harm none.
type Workloads struct {
	// Rejections lists the pods that a restarted kubelet would kill. An error means that nothing is known.
	Rejections func(context.Context) ([]admission.Rejection, error)
	// HookedGPUs names the live containers that a daemon-reload could cut off from their GPUs.
	HookedGPUs func(context.Context) ([]string, error)
	// Migration asks the agent what it would take over, or with back what it would hand back.
	Migration func(ctx context.Context, back bool) (report.Migration, error)
	// ExpectKubelet returns once the agent acts on the settings of the kubelet that starts next.
	ExpectKubelet func(context.Context) error
	// RemoveImage removes an image from the runtime at a socket, unless a container has it.
	RemoveImage func(ctx context.Context, socket, ref string) error
}

// harmful is a step that was not taken for the sake of a pod. It is no failure of the gate, and may be tried again.
type harmful struct{ error }

// checkRestart passes a kubelet that is not running, which has to admit its pods again in any case.
// Where the pods cannot be read it refuses the agent, and gives an operator a note that says so.
func (h *Host) checkRestart(ctx context.Context) (note string, err error) {
	if h.runningKubelet().PID == 0 {
		return "", nil
	}
	rejections, err := h.workloads.Rejections(ctx)
	switch {
	case err != nil && h.byAgent:
		return "", harmful{fmt.Errorf("the kubelet is not restarted until its pods can be checked: %w", err)}
	case err != nil:
		return fmt.Sprintf("the kubelet was restarted without a check that each running pod still matches the Node's labels, allocatable and taints: %v", err), nil
	case len(rejections) > 0:
		return "", harmful{restart.Refusal(rejections)}
	}
	return "", nil
}

func (h *Host) restartKubelet(ctx context.Context, unit string) error {
	if _, err := h.checkRestart(ctx); err != nil {
		return err
	}
	_ = h.run(ctx, "reset-failed "+unit) // lifts a start limit; the restart reports any trouble
	return h.run(ctx, "restart "+unit)
}

func (h *Host) checkReload(ctx context.Context) error {
	if h.allowGPUDisruption || !h.booted() {
		return nil
	}
	const allow = "to allow that, set allowGPUDisruption for the agent, or give --allow-gpu-disruption to `stowage gate install` or `stowage gate uninstall`"
	switch containers, err := h.workloads.HookedGPUs(ctx); {
	case err != nil:
		return harmful{fmt.Errorf("systemd is not reloaded, since that can cut containers off from their GPUs and the runtime does not list them; %s: %w", allow, err)}
	case len(containers) > 0:
		return harmful{fmt.Errorf("systemd is not reloaded, since that could cut %s off from the GPUs that a hook injected; %s", strings.Join(containers, ", "), allow)}
	}
	return nil
}

// reload has systemd read the units again, and then runs commands.
func (h *Host) reload(ctx context.Context, commands ...string) error {
	if err := h.checkReload(ctx); err != nil {
		return err
	}
	return h.run(ctx, append([]string{"daemon-reload"}, commands...)...)
}

// checkHarm refuses a change before it begins. Each restart and reload checks again, since pods come and go.
func (h *Host) checkHarm(ctx context.Context, restarts bool) (note string, err error) {
	if err := h.checkReload(ctx); err != nil || !restarts {
		return "", err
	}
	return h.checkRestart(ctx)
}
