package doctor

import (
	"context"
	"errors"
	"fmt"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/install"
)

func (e *exam) checkCollector(context.Context) Check {
	if e.kubelet == nil {
		return kubeletUnread
	}
	const switchOff = "give the kubelet imageGCHighThresholdPercent: 100 and imageMaximumGCAge: 0s"
	k, own := e.kubelet.Config, e.settings.Collection
	high, age := k.ImageGCHighThresholdPercent, k.ImageMaximumGCAge.Duration
	does := fmt.Sprintf("the kubelet removes images when the disk is %d%% full", high)
	switch {
	case high >= 100 && age == 0:
		return ok("the kubelet's own collector is off")
	case high >= 100:
		does = fmt.Sprintf("the kubelet removes images that are unused for %s", age)
	case age > 0:
		does += fmt.Sprintf(", and those unused for %s", age)
	}
	switch {
	case !own.Enabled:
		return ok("%s", does)
	case len(own.KeepImages)+len(own.KeepWarmImages) > 0 && !e.kubeletOnGate():
		return warning("%s, and without the pull gate it does not spare those that Stowage keeps", does).fix("set the chart value pullGate.install=auto, or %s", switchOff)
	case high < own.ImageGCHighThresholdPercent, age > 0 && (own.ImageMaximumGCAge.Duration == 0 || age < own.ImageMaximumGCAge.Duration):
		return warning("%s, which is sooner than Stowage would", does).fix(switchOff)
	}
	return ok("%s, which is no sooner than Stowage", does)
}

func (e *exam) kubeletOnGate() bool {
	return e.kubelet != nil && e.kubelet.Config.OnGate()
}

func (e *exam) checkGate(ctx context.Context) Check {
	const repair = "run `stowage gate install`, which repairs it, or `stowage gate uninstall`"
	var status gateapi.Status
	client, err := gateapi.NewClient(e.onHost(gateapi.DefaultSocket))
	if err == nil {
		defer func() { _ = client.Close() }()
		status, err = client.Status(ctx)
	}
	switch absent := errors.Is(err, gateapi.ErrNoGate); {
	case absent && e.kubeletOnGate():
		return failed("the kubelet is pointed at %s, which is missing, so it pulls nothing and will not start again", gateapi.DefaultSocket).fix(repair)
	case absent:
		return e.withoutGate()
	case err != nil:
		return failed("the gate does not answer (see `journalctl -u stowage-gate`): %v", err).fix(repair)
	case status.SettingsError != "":
		return warning("gate %s runs on its last good settings: %s", status.Version, status.SettingsError).fix("correct that file")
	case status.Kubelet == nil && !e.kubeletOnGate():
		return warning("gate %s runs, but the kubelet does not call it", status.Version).fix(repair)
	case status.Kubelet == nil:
		return warning("gate %s has not heard from the kubelet since it started", status.Version).fix("if this lasts for more than 10 s, restart the kubelet")
	}
	return ok("the kubelet's pulls pass gate %s to %s", status.Version, status.Upstream)
}

func (e *exam) withoutGate() Check {
	const instead = "set maxParallelImagePulls and registryPullQPS in the kubelet's own configuration"
	if e.kubelet == nil {
		return unknown("not installed, and the kubelet's settings were not read")
	}
	switch obstacle, wanted := install.Obstacle(e.host, e.kubelet), e.settings.NeedGate(e.kubelet); {
	case obstacle != nil && wanted:
		return failed("pull limits need the gate, which cannot be installed: %v", obstacle).fix("remove that obstacle, or %s", instead)
	case obstacle != nil:
		return warning("pull limits would need the gate, which cannot be installed: %v", obstacle).fix("remove that obstacle, or %s", instead)
	case wanted:
		return warning("the pull limits do not hold until the gate is installed").fix("set the chart value pullGate.install=auto, which restarts the kubelet once")
	}
	return ok("not installed; this node can hold it, and only pull limits need it")
}
