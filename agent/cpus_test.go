package agent

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/report"
)

func TestBesideAStaticKubeletOnlyWhatBothReserveIsFenced(t *testing.T) {
	for _, tc := range []struct{ flag, fence, differs string }{
		{"--reserved-cpus=0-1", "2-7", ""},
		{"--reserved-cpus=0-3", "2-7", ""},
		{"--kube-reserved=cpu=1500m", "2-7", ""},
		{"--reserved-cpus=0,7", "1-7", `reserved CPUs 1, since the static kubelet reserves 0,7 and may grant the others; set reservedSystemCPUs: "0-1" in both`},
		{"--system-reserved=cpu=500m", "1-7", "reserved CPUs 1, since the static kubelet reserves 0 "},
		{"--reserved-cpus=7", "", "reserved CPUs 0-1, since the static kubelet reserves 7 "},
	} {
		t.Run(tc.flag, func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			b.write(filepath.Join(b.opts.root, "proc/42/cmdline"), "/usr/bin/kubelet\x00--cpu-manager-policy=static\x00"+tc.flag+"\x00")
			r := b.mustStart(strictFile + "reservedSystemCPUs: 0-1\n")
			status := r.await("KubeletPinsCPUs", tc.fence)
			reason := "Working"
			if tc.differs != "" {
				reason = "ReservationDiffers"
			}
			finding := status.Published.Features[report.StrictReservation]
			if !status.Ready || finding.Reason != reason || !strings.Contains(finding.Message, tc.differs) || !strings.Contains(status.Message, tc.differs) {
				t.Errorf("ready %t: %s; the feature is %+v", status.Ready, status.Message, finding)
			}
		})
	}
}

func TestFreeCPUsAreExportedOnlyWhereKnown(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		file, kubelet, reason, fence string
		// free is 0 for no series.
		free float64
	}{
		{reserving, "", "NoNRI", "2-7", 6},
		{fileHeader, "--reserved-cpus=7", "Ready", "", 7},
		{reserving, "--cpu-manager-policy=static\x00--reserved-cpus=0-1", "KubeletPinsCPUs", "2-7", 0},
	} {
		b := newBed(t)
		b.write(filepath.Join(b.opts.root, "proc/42/cmdline"), "/usr/bin/kubelet\x00"+tc.kubelet+"\x00")
		r := b.mustStart(tc.file)
		r.await(tc.reason, tc.fence)
		families, err := r.agent.metrics.Gather()
		b.must(err)
		free := 0.0
		for _, family := range families {
			if family.GetName() == "stowage_free_cpus" {
				free = family.GetMetric()[0].GetGauge().GetValue()
			}
		}
		if free != tc.free {
			t.Errorf("%s: %v CPUs are free, want %v", tc.reason, free, tc.free)
		}
	}
}

func TestStatusSaysWhatTheRegistrationCameTo(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	r := b.mustStart(reserving)
	if got := r.await("NoNRI", "2-7").CPUs.NRI; got == nil || !strings.Contains(got.Error, "no such file") {
		t.Errorf("without a socket: %+v", got)
	}
	b.StartNRI()
	if got := r.await("Ready", "2-7").CPUs.NRI; got == nil || got.Error != "" || got.Socket != b.opts.NRISocket {
		t.Errorf("with a runtime: %+v", got)
	}
}

func TestAllocatableCondition(t *testing.T) {
	for allocatable, want := range map[string]struct {
		status  corev1.ConditionStatus
		message string
	}{
		"7500m": {corev1.ConditionTrue, `allocatable is 7500m CPUs and pods can use 6; set reservedSystemCPUs: "0-1" in the kubelet's configuration`},
		"6":     {corev1.ConditionFalse, "allocatable is 6 CPUs and pods can use 6"},
	} {
		t.Run(allocatable, func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			b.allocatable(allocatable)
			r := b.mustStart(strictFile + "reservedSystemCPUs: 0-1\n")
			published := r.await("NoNRI", "2-7").Published
			r.eventually(func() error {
				all := r.agent.report().Published.Conditions
				return unless(slices.ContainsFunc(all, func(c report.Condition) bool {
					return c.Type == report.ExcessAllocatableCondition && c.Status == want.status && c.Message == want.message
				}), "got %+v", all)
			})
			findings := published.Features
			if got := findings[report.StrictReservation]; got != report.Working("no pod runs on CPUs 0-1") {
				t.Errorf("strict reservation: %+v", got)
			}
			if got := findings[report.MemoryPinning]; got != report.Off("needs memoryManagerPolicy: Static") {
				t.Errorf("memory pinning: %+v", got)
			}
		})
	}
}

func TestOnlyObservingSaysWhatItWouldDo(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const file = strictFile + "reservedSystemCPUs: 0-1\n"
	r := b.mustStart(file + "mode: observe")
	if got := r.await("Observing", "").WouldDo; !slices.Equal(got, []report.Action{{Duty: "cpus", Message: "keep all pods off CPUs 0-1"}}) {
		t.Errorf("observing: %v", got)
	}
	b.write(b.opts.ConfigFile, file)
	if got := r.await("NoNRI", "2-7").WouldDo; got != nil {
		t.Errorf("enforcing: %v", got)
	}
}
