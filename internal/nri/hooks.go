package nri

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/containerd/nri/pkg/api"

	"stowage.dev/stowage/internal/fault"
	"stowage.dev/stowage/internal/workload"
)

// hooks is what the NRI stub calls.
type hooks struct {
	*Plugin
	// events are those to subscribe to. None means every one that hooks has a method for.
	events api.EventMask
	// timeout is the runtime's limit for one hook.
	timeout func() time.Duration
	// synchronized is closed when the runtime has sent its state.
	synchronized chan struct{}
	configured   atomic.Bool
}

// run calls hook for the kubelet's pods, with half of the runtime's time. A panic lets
// the runtime go on as if there were no agent.
func (h *hooks) run(ctx context.Context, name string, pod *api.PodSandbox, hook func(context.Context, workload.Sandbox)) {
	sandbox, ok := workload.SandboxFromNRI(pod)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, h.timeout()/2)
	defer cancel()
	h.contain(ctx, name, func(ctx context.Context) { hook(ctx, sandbox) })
}

// contain ends only this call on a panic. To reconnect would let one odd pod switch the hooks off for all.
func (h *hooks) contain(ctx context.Context, name string, hook func(context.Context)) {
	began := time.Now()
	if last := h.lastHook.Load(); last != nil {
		h.lastHook.CompareAndSwap(last, &began)
	}
	err := fault.Contain(ctx, func(ctx context.Context) error { hook(ctx); return nil })
	if err != nil {
		h.Log.Error("A runtime hook panicked", "hook", name, "err", err)
	}
	h.Observe(name, time.Since(began), err != nil)
}

func (h *hooks) Synchronize(ctx context.Context, pods []*api.PodSandbox, containers []*api.Container) ([]*api.ContainerUpdate, error) {
	defer close(h.synchronized)
	h.contain(ctx, "Synchronize", func(context.Context) { h.synchronize(pods, containers) })
	return nil, nil
}

func (h *hooks) synchronize(pods []*api.PodSandbox, containers []*api.Container) {
	byID, live := map[string]workload.Sandbox{}, map[string][]workload.Container{}
	for _, pod := range pods {
		if sandbox, ok := workload.SandboxFromNRI(pod); ok {
			byID[sandbox.ID] = sandbox
		}
	}
	// NRI does not say which sandboxes have stopped, so only those with containers are passed on.
	var sandboxes []workload.Sandbox
	listed := map[string]bool{}
	for _, c := range containers {
		sandbox, ok := byID[c.GetPodSandboxId()]
		if !ok || workload.StateFromNRI(c) == workload.Exited {
			continue
		}
		if !listed[sandbox.ID] {
			listed[sandbox.ID] = true
			sandboxes = append(sandboxes, sandbox)
		}
		live[sandbox.UID] = append(live[sandbox.UID], h.located(sandbox, c, workload.StateFromNRI(c)))
	}
	h.Handler.Synchronized(sandboxes, live)
}

func (h *hooks) located(sandbox workload.Sandbox, c *api.Container, state workload.State) workload.Container {
	container := workload.FromNRI(c, state)
	container.Devices = workload.DevicesFromNRI(h.Root, sandbox.PlacedAs(), c)
	return container
}

func (h *hooks) RunPodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	h.run(ctx, "RunPodSandbox", pod, h.Handler.SandboxStarted)
	return nil
}

func (h *hooks) UpdatePodSandbox(ctx context.Context, pod *api.PodSandbox, _, change *api.LinuxResources) (err error) {
	h.run(ctx, "UpdatePodSandbox", pod, func(ctx context.Context, sandbox workload.Sandbox) {
		err = h.Handler.UpdateSandbox(ctx, sandbox, workload.ResourcesFromNRI(change))
	})
	return err
}

func (h *hooks) StopPodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	h.run(ctx, "StopPodSandbox", pod, func(_ context.Context, sandbox workload.Sandbox) { h.Handler.SandboxStopped(sandbox) })
	return nil
}

func (h *hooks) CreateContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container) (_ *api.ContainerAdjustment, _ []*api.ContainerUpdate, err error) {
	var adjustment Adjustment
	h.run(ctx, "CreateContainer", pod, func(ctx context.Context, sandbox workload.Sandbox) {
		mounts := make([]string, len(c.GetMounts()))
		for i, mount := range c.GetMounts() {
			mounts[i] = mount.GetDestination()
		}
		created := h.located(sandbox, c, workload.Created)
		created.FailClosed = required(pod, created.Name)
		adjustment, err = h.Handler.Create(ctx, sandbox, created, mounts)
	})
	return adjustment.forCreate(), nil, err
}

func (h *hooks) StartContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container) error {
	h.run(ctx, "StartContainer", pod, func(ctx context.Context, sandbox workload.Sandbox) {
		h.Handler.Applied(ctx, sandbox, h.located(sandbox, c, workload.Running))
	})
	return nil
}

func (h *hooks) UpdateContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container, change *api.LinuxResources) (_ []*api.ContainerUpdate, err error) {
	var adjustment Adjustment
	h.run(ctx, "UpdateContainer", pod, func(ctx context.Context, sandbox workload.Sandbox) {
		adjustment, err = h.Handler.Update(ctx, sandbox, h.located(sandbox, c, workload.StateFromNRI(c)), workload.ResourcesFromNRI(change))
	})
	return adjustment.forUpdate(c.GetId()), err
}

func (h *hooks) PostUpdateContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container) error {
	h.run(ctx, "PostUpdateContainer", pod, func(ctx context.Context, sandbox workload.Sandbox) {
		h.Handler.Applied(ctx, sandbox, h.located(sandbox, c, workload.StateFromNRI(c)))
	})
	return nil
}

func (h *hooks) StopContainer(ctx context.Context, pod *api.PodSandbox, c *api.Container) ([]*api.ContainerUpdate, error) {
	h.run(ctx, "StopContainer", pod, func(_ context.Context, sandbox workload.Sandbox) {
		h.Handler.Stopped(sandbox, workload.FromNRI(c, workload.Exited))
	})
	return nil, nil
}
