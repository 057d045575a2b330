package pulls

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const (
	// kubeletSilence is how long a kubelet, which calls every 10 s, may go unheard.
	kubeletSilence = 2 * time.Minute
	// gateGrace covers a restart of the gate and its reading of new settings.
	gateGrace = 30 * time.Second
)

// gateFacts is one look at the gate.
type gateFacts struct {
	snapshot  *settings.Snapshot
	requested bool
	install   duty.Health
	// unwritten is why the gate's settings could not be stored.
	unwritten error
	status    gateapi.Status
	err       error
}

// debouncer turns facts into the pull-limit finding, and keeps passing trouble out of it.
type debouncer struct {
	last         *gateView
	troubleSince time.Time
}

func (j *debouncer) view(f gateFacts, now time.Time) *gateView {
	view := &gateView{finding: f.finding(now)}
	if f.err == nil {
		view.status = &f.status
	}
	failing := view.finding.State == report.StateFailing
	if failing && !f.crossing(now) {
		view.lines = kubeletLines(f.snapshot.Config.Pulls)
	}
	switch {
	case !failing || errors.Is(f.err, gateapi.ErrNoGate):
		j.troubleSince = time.Time{}
	case j.troubleSince.IsZero():
		j.troubleSince = now
	}
	if !j.troubleSince.IsZero() && now.Sub(j.troubleSince) < gateGrace {
		view.finding, view.lines = report.Unknown(), nil
		if j.last != nil {
			view.finding, view.lines = j.last.finding, j.last.lines
		}
	}
	j.last = view
	return view
}

func (f gateFacts) crossing(now time.Time) bool {
	return f.err == nil && f.status.Kubelet != nil && now.Sub(f.status.Kubelet.LastCall) < kubeletSilence
}

func (f gateFacts) finding(now time.Time) report.FeatureStatus {
	s := f.snapshot
	pulls := s.Config.Pulls
	switch {
	case s.Mode != config.Enforce:
		return report.Off(fmt.Sprintf("In mode %s the kubelet's own pull limits hold.", s.Mode))
	case !actsOnPulls(s):
		return report.Off("The images duty is switched off, so the kubelet's own pull limits hold.")
	case f.crossing(now):
		return f.crossingFinding()
	case f.install == duty.Starting:
		return report.Unknown()
	case !pulls.Enabled && !f.requested && errors.Is(f.err, gateapi.ErrNoGate):
		return report.Off("No pull limit is set, so the kubelet's own hold.")
	case !pulls.NeedGate(s.Kubelet) && !f.requested && errors.Is(f.err, gateapi.ErrNoGate):
		return report.Off("The pull limits equal the kubelet's own, which hold without the gate.")
	}
	reason, cause := "KubeletBypassesGate", "the kubelet does not call the gate"
	switch {
	case f.install.Reason != "":
		reason, cause = f.install.Reason, f.install.Message
	case errors.Is(f.err, gateapi.ErrNoGate):
		reason, cause = "NoGate", "this node has no pull gate, which the agent installs unless the chart value pullGate.install is false"
	case status.Code(f.err) == codes.Unimplemented:
		reason, cause = "GatePassesThrough", "the gate's binary does not run and a plain proxy stands in, which `stowage gate install` repairs"
	case f.err != nil:
		reason, cause = "GateUnreachable", "the gate does not answer (see `journalctl -u stowage-gate`)"
	}
	return report.Failing(reason, fmt.Sprintf(
		"The limit is not enforced for the kubelet's pulls: %s. Without the gate, put these lines in the kubelet's configuration: %s",
		cause, strings.Join(kubeletLines(pulls), "; ")))
}

func (f gateFacts) crossingFinding() report.FeatureStatus {
	pulls, has := f.snapshot.Config.Pulls, describeLimits(f.status.Limits)
	cause := "it was not started by `stowage gate install`, and reads another file"
	switch {
	case f.status.SettingsError != "":
		cause = f.status.SettingsError
	case !pulls.Enabled || reflect.DeepEqual(f.status.Limits, gate.LimitsOf(pulls)):
		return report.Working("The kubelet's pulls pass the gate: " + has + ".")
	case f.unwritten != nil:
		cause = f.unwritten.Error()
	}
	return report.Failing("GateHasOtherLimits", fmt.Sprintf("The gate allows %s, which is not what is configured: %s", has, cause))
}

func describeLimits(limits gateapi.Limits) string {
	text := "any number at a time"
	if limits.Parallel > 0 {
		text = fmt.Sprintf("%d at a time", limits.Parallel)
	}
	if limits.PerRegistry > 0 {
		text += fmt.Sprintf(", %d from one registry", limits.PerRegistry)
	}
	if limits.QPS > 0 {
		text += fmt.Sprintf(", %d started a second", limits.QPS)
	}
	return text
}

// kubeletLines are valid in the kubelet's main file and in a drop-in, which needs serializeImagePulls spelt out.
func kubeletLines(pulls config.Pulls) []string {
	lines := []string{fmt.Sprintf("serializeImagePulls: %t", pulls.Parallel() == 1)}
	if pulls.Parallel() > 0 {
		lines = append(lines, fmt.Sprintf("maxParallelImagePulls: %d", pulls.Parallel()))
	}
	return append(lines, fmt.Sprintf("registryPullQPS: %d", pulls.RegistryPullQPS), fmt.Sprintf("registryBurst: %d", pulls.RegistryBurst))
}
