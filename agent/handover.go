package agent

import (
	"context"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/handover"
)

// awaitSuccessor reports whether the next agent is ready. It then sets a.afterUnlock to cover the switch.
func (a *agent) awaitSuccessor(ctx context.Context) bool {
	pod := a.pods.Named(a.opts.pod)
	if pod == nil || pod.DeletionTimestamp == nil || a.settings.Get().Releases() {
		return false
	}
	a.tellHandover(true)
	defer a.tellHandover(false)
	err := handover.Predecessor{Pod: pod, RunDir: a.opts.RunDir, Node: a.node.Get, Pods: a.pods.List, PatchStatus: a.api.PatchPodStatus}.Await(ctx)
	if err != nil {
		a.log.Info("No agent is ready to take over", "cause", err)
	} else if rules := a.grants.ViewOf("").Rules; rules.Mode == config.Enforce {
		finish := handover.Bridge{Grants: guard.GrantsOf(rules.Policy), Socket: a.opts.NRISocket, RunDir: a.opts.RunDir, Root: a.root, Log: a.log}.Connect(ctx)
		a.afterUnlock = func() { a.tellHandover(true); finish(); a.tellHandover(false) }
	}
	return err == nil
}

func (a *agent) tellHandover(waiting bool) {
	if a.opts.OnHandover != nil {
		a.opts.OnHandover(waiting)
	}
}
