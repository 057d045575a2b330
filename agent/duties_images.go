package agent

import (
	"context"
	"errors"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/duty/images"
	"stowage.dev/stowage/internal/duty/pulls"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/workload"
)

// imageDuties returns the two duties that users know as images.
func (a *agent) imageDuties(lister *workload.Lister) (*pulls.Duty, *images.Duty) {
	hostRoot := filepath.Join(a.opts.root, host.Root)
	pullsDuty := pulls.New(pulls.Deps{
		Settings: a.settings, Gate: a.gate, Install: a.opts.InstallPullGate, AutoInstall: a.opts.AutoInstallPullGate, OnHost: a.runInstaller,
		HostRoot: hostRoot, StateDir: a.opts.StateDir, Version: a.opts.Version, Pods: a.pods, Events: a.events, Metrics: a.metrics, Log: a.log,
	})
	imagesDuty := images.New(images.Deps{
		Store: images.RuntimeStore{ImageStore: a.runtime.ImageStore(hostRoot), Lister: lister}, Quiet: lister.Quiet,
		Gate: a.gate, Snapshot: images.SnapshotsOf(a.settings),
		Pods: func() ([]*corev1.Pod, bool) {
			live := a.pods.Live()
			return a.pods.List(), live
		},
		PodsChanged: a.pods.Changed, Node: a.node.Get, Event: a.events.Node,
		Ledger: filepath.Join(a.opts.StateDir, "images.json"), WarmRecord: filepath.Join(a.opts.StateDir, "warm.json"),
		Metrics: a.metrics, Log: a.log,
	})
	return pullsDuty, imagesDuty
}

func (a *agent) runInstaller(ctx context.Context, args ...string) (install.Outcome, error) {
	if a.opts.RunDir != DefaultRunDir || a.opts.StateDir != DefaultStateDir {
		return "", errors.New("the gate lives in " + DefaultRunDir + " and " + DefaultStateDir + ": run the agent with those folders")
	}
	return install.OnHost(ctx, args...)
}
