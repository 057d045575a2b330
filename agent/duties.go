package agent

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"

	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/duty/cpus"
	"stowage.dev/stowage/internal/duty/isolation"
	"stowage.dev/stowage/internal/duty/limits"
	"stowage.dev/stowage/internal/duty/scheduling"
	"stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/duty/volumes"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/kubelet/restart"
	"stowage.dev/stowage/internal/nri"
	"stowage.dev/stowage/internal/release"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
	"stowage.dev/stowage/internal/workload"
)

// startDuties is called once, when the first settings are known.
func (a *agent) startDuties(ctx context.Context) error {
	if err := a.serveControl(ctx, a.addDuties()); err != nil {
		return err
	}
	a.running.Go(func() { a.duties.Run(ctx) })
	return nil
}

func (a *agent) nriStall() error {
	if !a.pods.Live() {
		return nil
	}
	return nri.Stall(a.pods.List(), a.pods.Named(a.opts.pod))
}

// addDuties returns the routes that the duties have on the root-only socket.
func (a *agent) addDuties() *http.ServeMux {
	cgroups := &cgroup.Host{Mount: filepath.Join(a.opts.root, host.Cgroups), Files: a.opts.cgroups, Units: cmp.Or[cgroup.Units](a.opts.units, a.systemd), Journal: filepath.Join(a.opts.RunDir, "partitions"), Root: func() string {
		if k := a.settings.Get().Kubelet; k != nil {
			return k.Config.CgroupRoot
		}
		return ""
	}}
	plugin := &nri.Plugin{Socket: a.opts.NRISocket, Root: a.root, Presence: filepath.Join(a.opts.RunDir, guard.AgentPresence), Stall: a.nriStall, Log: a.log}
	lister := &workload.Lister{Runtime: a.runtime, Idle: plugin.Idle}

	limitsDuty := limits.New(limits.Deps{
		Settings: a.settings, Grants: a.grants, Cgroups: cgroups.Writer, Runtime: a.runtime,
		Pods: a.pods, API: a.api, Events: a.events, Metrics: a.metrics, Log: a.log,
	})
	cpusDuty := cpus.New(cpus.Deps{
		Settings: a.settings, Grants: a.grants, Cgroups: cgroups.Writer, Runtime: lister, Plugin: plugin,
		RestoreQuotas: limitsDuty.Keeper.RestoreQuotas, Pods: a.pods, Evict: a.api.Evict, JobFailureRules: a.api.JobFailureRules, Events: a.events,
		Root: a.root, FilesDir: filepath.Join(a.opts.RunDir, "cpus"), Metrics: a.metrics, Panics: a.duties.Failures(cpus.Name), Log: a.log,
	})
	plugin.Handler = nri.Chain{limitsDuty.Keeper, cpusDuty.Hooks()}
	pullsDuty, imagesDuty := a.imageDuties(lister)
	volumesDuty := volumes.New(volumes.Deps{Settings: a.settings, API: a.api, Node: a.node, Root: a.opts.root, Metrics: a.metrics, Log: a.log})
	schedulingDuty := scheduling.New(scheduling.Deps{
		Settings: a.settings.Current, Grants: a.grants, Node: a.node, Pods: a.pods, API: a.api, OwnPod: a.opts.pod,
		HasPlaceholder: a.opts.Placeholder, HasAllocatablePolicy: a.opts.AllocatablePolicy,
		DevicePlugins: filepath.Join(a.opts.root, host.Root, host.KubeletDir, "device-plugins"), Metrics: a.metrics, Log: a.log,
	})
	isolationDuty := isolation.New(isolation.Deps{
		Settings: a.settings, Grants: a.grants, Cgroups: cgroups.Writer, Pods: a.pods, Hooked: func() bool { return plugin.Idle() > 0 }, NRISocket: a.opts.NRISocket,
		Stall: a.nriStall, InPod: install.InPod(), Root: a.opts.root, StateDir: a.opts.StateDir, RunDir: a.opts.RunDir, Events: a.events, Metrics: a.metrics, Log: a.log,
	})
	a.status = status.New(status.Deps{
		Settings: a.settings, Duties: a.duties, Node: a.node, Pods: a.pods, Custom: a.api.Custom, Events: a.events, Metrics: a.metrics, Log: a.log,
	})
	a.release = &releaseTracker{agent: a}
	// The status duty's notes come first, since they hold a command and a long message is cut at its end.
	a.duties.Add(a.status, cpusDuty, limitsDuty, pullsDuty, imagesDuty, volumesDuty, schedulingDuty, isolationDuty)

	routes := http.NewServeMux()
	a.duties.Add(append(a.kubeletDuties(routes), a.release)...)
	control.Handle(routes, report.ImagesRoute, func(ctx context.Context) (report.Images, error) { return imagesDuty.Images(ctx), nil })
	control.Handle(routes, report.NoiseRoute, isolationDuty.Noise)
	control.Handle(routes, release.Route, func(context.Context) (release.Progress, error) { return a.release.progress(), nil })
	// The gate's installer asks here before it restarts the kubelet.
	control.Handle(routes, restart.Route, func(ctx context.Context) ([]admission.Rejection, error) {
		return restart.Rejections(ctx, a.api, a.opts.NodeName, a.root)
	})
	return routes
}
