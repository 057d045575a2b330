package images

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty/images/warm"
	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/queue"
	"stowage.dev/stowage/internal/imageuse"
)

func (d *Duty) warm(ctx context.Context) { d.warmer.Run(ctx, d.warmSettings) }

func (d *Duty) warmSettings() (warm.Settings, <-chan struct{}) {
	snapshot, changed := d.deps.Snapshot()
	policy := d.policy(snapshot)
	s := warm.Settings{
		Generation: snapshot.Generation, Shared: snapshot.Settings.WarmImages(true),
		Release:       snapshot.Settings.Mode == config.Release,
		Passive:       snapshot.Settings.Mode == config.Observe || snapshot.Settings.Mode == config.Enforce && snapshot.Settings.ImageGCDryRun,
		BypassesGate:  !snapshot.KubeletUnknown && !snapshot.Kubelet.OnGate(),
		KubeletPulled: snapshot.kubeletPulled, NeededWithoutLogin: d.neededWithoutLogin,
		Images: policy.Warm, SecretFile: snapshot.Settings.KeepWarmSecretFile,
		MaxPercent: func(disk imagegc.Disk) int { return min(policy.HighPercent, pressurePercent(snapshot.Kubelet, disk)) },
	}
	switch {
	case policy.DryRun:
		s.Hold = dryRunHold
	case d.diskPressure():
		s.Hold = "the node is under disk pressure"
	}
	return s, changed
}

// neededWithoutLogin is true in doubt: a container whose image is hidden does not restart without credentials.
func (d *Duty) neededWithoutLogin(img imagegc.Image) bool {
	pods, current := d.deps.Pods()
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return len(pod.Spec.ImagePullSecrets) > 0 })
	return !current || imageuse.Uses(img, podUses(pods))
}

// guarded is the outcome of the warmer's last look at the private images.
type guarded struct {
	generation uint64
	err        error
}

func (d *Duty) setGuarded(s warm.Settings, err error) {
	if was := d.guarded.Swap(&guarded{s.Generation, err}); err != nil && (was == nil || was.err == nil) {
		d.deps.Log.Warn("A private image is not guarded", "err", err)
	}
}

func (d *Duty) prePull(ctx context.Context, image string, auth *runtimeapi.AuthConfig) error {
	// The kubelet's collector may take an image that was never used at once, so its pin must follow.
	defer d.pulled.Notify()
	req := &runtimeapi.PullImageRequest{Image: &runtimeapi.ImageSpec{Image: image}, Auth: auth}
	_, err := d.deps.Gate.PrePull(ctx, req)
	if errors.Is(err, gateapi.ErrNoGate) {
		snapshot, _ := d.deps.Snapshot()
		d.queue.SetLimits(gate.LimitsOf(snapshot.Settings.Pulls))
		request := queue.NewRequest(req)
		request.Background = true
		_, err = d.queue.Do(ctx, request, func(ctx context.Context) (string, error) { return d.deps.Store.Pull(ctx, image, auth) })
	}
	d.metrics.countPrePull(err)
	return err
}
