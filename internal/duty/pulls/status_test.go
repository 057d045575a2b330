package pulls

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/duty/dutytest"
	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const kubeletHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func TestPullLimitFinding(t *testing.T) {
	const lines = "serializeImagePulls: false; maxParallelImagePulls: 3; registryPullQPS: 5; registryBurst: 10"
	now := time.Now()
	three, unset := dutytest.Snapshot(t, "maxParallelImagePulls: 3"), dutytest.Snapshot(t, "")
	gateAt := func(limits gateapi.Limits, silent time.Duration) gateapi.Status {
		return gateapi.Status{Limits: limits, Kubelet: &gateapi.Caller{LastCall: now.Add(-silent)}}
	}
	limits := gate.LimitsOf(three.Config.Pulls)
	for _, tt := range []struct {
		facts        gateFacts
		reason, says string
	}{
		{gateFacts{snapshot: unset, err: gateapi.ErrNoGate}, "SwitchedOff", "No pull limit"},
		{gateFacts{snapshot: dutytest.Snapshot(t, "mode: observe\nmaxParallelImagePulls: 3"), status: gateAt(limits, 0)}, "SwitchedOff", "observe"},
		{gateFacts{snapshot: three, err: gateapi.ErrNoGate}, "NoGate", lines},
		{gateFacts{snapshot: three, err: gateapi.ErrNoGate, install: duty.Starting}, "NotProbed", ""},
		{gateFacts{snapshot: unset, err: gateapi.ErrNoGate, requested: true, install: duty.Remark("GateNotInstalled", "read-only")}, "GateNotInstalled", "read-only"},
		{gateFacts{snapshot: three, status: gateAt(limits, 0)}, "Working", "3 at a time, 5 started a second"},
		{gateFacts{snapshot: unset, status: gateAt(gateapi.Limits{Parallel: 1}, 0)}, "Working", "1 at a time"},
		{gateFacts{snapshot: three, status: gateAt(limits, time.Hour)}, "KubeletBypassesGate", lines},
		{gateFacts{snapshot: three, status: gateapi.Status{Limits: limits}}, "KubeletBypassesGate", "not enforced"},
		{gateFacts{snapshot: three, status: gateAt(gateapi.Limits{}, 0), unwritten: errors.New("disk full")}, "GateHasOtherLimits", "disk full"},
		{gateFacts{snapshot: unset, err: status.Error(codes.Unimplemented, "")}, "GatePassesThrough", "serializeImagePulls: true"},
		{gateFacts{snapshot: three, err: status.Error(codes.Unavailable, "")}, "GateUnreachable", lines},
	} {
		if got := tt.facts.finding(now); got.Reason != tt.reason || !strings.Contains(got.Message, tt.says) {
			t.Errorf("got %+v, want %s with %q", got, tt.reason, tt.says)
		}
	}

	var debounce debouncer
	for _, step := range []struct {
		after time.Duration
		err   error
		want  report.FeatureState
	}{
		{0, nil, report.StateWorking},
		{time.Second, errors.New("restarting"), report.StateWorking},
		{time.Second + gateGrace, errors.New("still down"), report.StateFailing},
		{time.Minute, nil, report.StateWorking},
		{time.Minute, gateapi.ErrNoGate, report.StateFailing},
	} {
		view := debounce.view(gateFacts{snapshot: three, status: gateAt(limits, 0), err: step.err}, now.Add(step.after))
		if view.finding.State != step.want || (view.lines != nil) != (step.want == report.StateFailing) {
			t.Errorf("after %s with %v: %+v", step.after, step.err, view)
		}
	}
}

func TestLimitsThatTheKubeletHasNeedNoGate(t *testing.T) {
	own := kubelet.Defaults()
	own.SerializeImagePulls, own.MaxParallelImagePulls = false, 3
	k := &kubelet.Kubelet{Config: own}
	for fields, want := range map[string]string{
		"maxParallelImagePulls: 3": "SwitchedOff",
		"serializeImagePulls: false\nregistryPullQPS: 5\nregistryBurst: 10": "SwitchedOff",
		"maxParallelImagePulls: 3\nimagePullSlotTimeout: 0s":                "SwitchedOff",
		"maxParallelImagePulls: 4":                                          "NoGate",
		"serializeImagePulls: true":                                         "NoGate",
		"registryPullQPS: 6":                                                "NoGate",
		"registryBurst: 11":                                                 "NoGate",
		"maxParallelImagePullsByRegistry: {docker.io: 1}":                   "NoGate",
		"maxParallelImagePullsPerRegistry: 1":                               "NoGate",
		"criticalImagePullSlot: true":                                       "NoGate",
		"imagePullSlotTimeout: 1m":                                          "NoGate",
	} {
		facts := gateFacts{snapshot: dutytest.SnapshotOn(t, fields, settings.Host{Kubelet: k}), err: gateapi.ErrNoGate}
		if got := facts.finding(time.Now()); got.Reason != want {
			t.Errorf("%s: got %+v, want %s", fields, got, want)
		}
	}
}

func TestGateReadsWhatTheAgentWrites(t *testing.T) {
	dir, base := t.TempDir(), t.TempDir()+"/settings.yaml"
	if err := os.WriteFile(base, []byte(kubeletHeader+"serializeImagePulls: false\nmaxParallelImagePulls: 9\nregistryPullQPS: 7\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	kubelets := gateapi.Limits{Parallel: 9, QPS: 7, Burst: 10, SlotTimeout: 10 * time.Minute}
	for _, fields := range []string{
		"serializeImagePulls: true",
		"serializeImagePulls: false\nregistryPullQPS: 0\nimagePullSlotTimeout: 0",
		"",
		"maxParallelImagePulls: 3\ncriticalImagePullSlot: true\nmaxParallelImagePullsByRegistry: {docker.io: 1}",
		"maxParallelImagePulls: 3\nmode: observe",
	} {
		s := dutytest.Snapshot(t, fields)
		want := gate.LimitsOf(s.Config.Pulls)
		if fields == "" || s.Mode != config.Enforce {
			want = kubelets
		}
		if err := writeGateSettings(dir, s); err != nil {
			t.Fatal(err)
		}
		read, err := config.LoadFor(base, dir, nil)
		if got := gate.LimitsOf(read.Pulls); err != nil || len(read.Warnings) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\nreads as %+v, %v, %v\nwant %+v", fields, got, err, read.Warnings, want)
		}
	}
}

func TestWouldGate(t *testing.T) {
	const three, limit = "maxParallelImagePulls: 3\n", "limit pulls to 3 at a time, 5 started a second"
	for _, tc := range []struct {
		fields string
		gate   gateSituation
		want   []string
	}{
		{"", gateSituation{}, nil},
		{three + "disabledDuties: [images]", gateSituation{requested: true}, nil},
		{three, gateSituation{requested: true}, []string{"install the pull gate, which restarts the kubelet once", limit}},
		{three, gateSituation{requested: true, obstacle: errors.New("no systemd")}, []string{"install no pull gate, and so limit no pull: no systemd"}},
		{three, gateSituation{requested: true, answers: true, byAgent: true}, []string{limit}},
		{"", gateSituation{requested: true, answers: true, otherVersion: true}, []string{"upgrade the pull gate, without a restart of the kubelet"}},
		{three, gateSituation{answers: true, otherVersion: true}, []string{limit}},
		{three, gateSituation{answers: true, byAgent: true}, []string{"remove the pull gate, which restarts the kubelet once"}},
		{three, gateSituation{}, []string{"limit no pull, since this node has no pull gate; set the chart value pullGate.install=auto"}},
	} {
		dutytest.WantWould(t, tc.gate.would(dutytest.Snapshot(t, tc.fields)), tc.want...)
	}
}
