package agent

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"

	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/duty/cpus"
	"stowage.dev/stowage/internal/duty/migration"
	"stowage.dev/stowage/internal/duty/podresources"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
)

// kubeletDuties returns those that stand in for a static kubelet, and adds their routes.
func (a *agent) kubeletDuties(routes *http.ServeMux) []duty.Duty {
	migrationDuty := migration.New(migration.Deps{
		Settings: a.settings, Grants: a.grants, Node: a.node, Pods: a.pods, Turns: migration.NewTurns(a.api.Custom, a.opts.pod.Namespace, a.node.Get),
		OnHost: install.OnHost, Root: a.root, HandBackDir: filepath.Join(a.opts.RunDir, host.HandBackDir), Events: a.events, Log: a.log,
	})
	control.Handle(routes, report.TakeOverRoute, func(context.Context) (report.Migration, error) { return migrationDuty.Plan(false) })
	control.Handle(routes, report.HandBackRoute, func(context.Context) (report.Migration, error) { return migrationDuty.Plan(true) })
	control.Handle(routes, report.ExpectKubeletRoute, func(ctx context.Context) (uint64, error) {
		if err := migrationDuty.WriteCheckpoints(); err != nil {
			return 0, err
		}
		generation, err := a.settings.ExpectKubelet(ctx)
		for err == nil && a.duties.Reached(cpus.Name) < generation && notify.Sleep(ctx, releasePoll) {
		}
		return generation, cmp.Or(err, ctx.Err())
	})
	return []duty.Duty{migrationDuty, podresources.New(podresources.Deps{
		Grants: a.grants, Socket: filepath.Join(a.opts.RunDir, podresources.Socket), Generation: func() uint64 { return a.settings.Get().Generation },
		Kubelet: func() string {
			dir := host.KubeletDir
			if k := a.settings.Get().Kubelet; k != nil {
				dir = k.RootDir
			}
			return filepath.Join(a.opts.root, host.Root, dir, podresources.Socket)
		},
	})}
}
