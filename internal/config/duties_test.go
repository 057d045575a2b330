package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// dutyValues has, for each field that can start a duty, the values that do not and one that does.
var dutyValues = map[string]struct {
	off  []string
	on   string
	duty Duty
}{
	"cpuManagerPolicy":             {[]string{"none", "None"}, "static", DutyCPUs},
	"cpuManagerPolicyOptions":      {[]string{"{}", "{full-pcpus-only: false, align-by-socket: 'no'}"}, "{strict-cpu-reservation: true}", DutyCPUs},
	"reservedSystemCPUs":           {[]string{"[]"}, "0", DutyCPUs},
	"kubeReserved":                 {[]string{"{}", "{memory: 1Gi}"}, "{cpu: 100m}", DutyCPUs},
	"systemReserved":               {[]string{"{}", "{pid: 100}"}, "{cpu: 1}", DutyCPUs},
	"topologyManagerPolicy":        {[]string{"none"}, "restricted", DutyCPUs},
	"topologyManagerScope":         {[]string{"container"}, "pod", DutyCPUs},
	"topologyManagerPolicyOptions": {[]string{"{}", "{prefer-closest-numa-nodes: false}"}, "{max-allowable-numa-nodes: 9}", DutyCPUs},
	"memoryManagerPolicy":          {[]string{"None"}, "Static\nreservedMemory: [{limits: {memory: 100Mi}}]", DutyCPUs},
	"reservedMemory":               {[]string{"[]"}, "[{limits: {memory: 100Mi}}]", DutyCPUs},
	"placementTimeout":             {[]string{"0", "0s"}, "5m", DutyCPUs},
	"spreadPodsAcrossNUMANodes":    {[]string{"false"}, "true", DutyCPUs},
	"exclusiveCPUsFromIsolated":    {[]string{"false"}, "true", DutyCPUs},
	"minSharedCPUs":                {nil, "2", DutyCPUs},
	"confineHostServices":          {[]string{"false"}, "true", DutyCPUs},
	"allowResizeMove":              {[]string{"off"}, "true", DutyCPUs},

	"driftCheckPeriod":   {nil, "10s", DutyResize},
	"driftRepair":        {[]string{"false"}, "true", DutyResize},
	"reclaimFileCache":   {[]string{"false"}, "true", DutyResize},
	"memoryShrinkMargin": {[]string{"0"}, "16Mi", DutyResize},

	// False and 0 in these three lift a limit that holds without them.
	"serializeImagePulls":              {nil, "false", DutyImages},
	"registryPullQPS":                  {nil, "0", DutyImages},
	"imagePullSlotTimeout":             {nil, "0", DutyImages},
	"maxParallelImagePulls":            {nil, "1", DutyImages},
	"registryBurst":                    {[]string{"0"}, "10", DutyImages},
	"maxParallelImagePullsPerRegistry": {[]string{"0"}, "1", DutyImages},
	"maxParallelImagePullsByRegistry":  {[]string{"{}", "{docker.io: 0}"}, "{docker.io: 0, a.example: 1}", DutyImages},
	"criticalImagePullSlot":            {[]string{"false"}, "true", DutyImages},

	"imageMinimumGCAge":           {[]string{"0s", "2m0s"}, "1h", DutyImages},
	"imageMaximumGCAge":           {[]string{"0s", "0", "0h"}, "2h", DutyImages},
	"imageGCHighThresholdPercent": {[]string{"100", "100%"}, "85", DutyImages},
	"imageGCLowThresholdPercent":  {nil, "0", DutyImages},
	"imageGCDryRun":               {[]string{"false"}, "true", DutyImages},
	"removeImportedImages":        {[]string{"false"}, "true", DutyImages},
	"keepImages":                  {[]string{"[]"}, "[nginx]", DutyImages},
	"keepWarmImages":              {[]string{"[]"}, "[nginx]", DutyImages},

	"volumeLimitUpdatePeriod": {nil, "1m", DutyVolumes},
	"volumeDrivers":           {[]string{"[]"}, "[{name: a.example}]", DutyVolumes},
}

func TestOnlyAValueThatAsksForSomethingStartsADuty(t *testing.T) {
	var allOff strings.Builder
	for name, values := range dutyValues {
		for _, off := range append(values.off, "null", `""`) {
			if got := mustSettings(t, name+": "+off, tunedKubelet()).Duties(); len(got) != 1 {
				t.Errorf("%s: %s starts %v", name, off, got)
			}
		}
		if len(values.off) > 0 {
			allOff.WriteString(name + ": " + values.off[len(values.off)-1] + "\n")
		}
		if got := fmt.Sprint(mustSettings(t, name+": "+values.on, tunedKubelet()).Duties()); !strings.Contains(got, string(values.duty)) {
			t.Errorf("%s: %s starts only %s", name, values.on, got)
		}
	}
	if got := mustSettings(t, allOff.String(), nil).Duties(); len(got) != 1 {
		t.Errorf("all together start %v", got)
	}
}

func TestDutyValuesHasEveryField(t *testing.T) {
	groupFields(func(group int, f field) {
		_, listed := dutyValues[f.name]
		if name := settingsType.Field(group).Name; !listed && !f.is("passive") && name != "General" && name != "Status" {
			t.Errorf("dutyValues lacks %s", f.name)
		}
	})
}

func TestASwitchThatIsOffSilencesItsDetails(t *testing.T) {
	const none, noDisk = "cpuManagerPolicy: none\n", "imageGCHighThresholdPercent: 100\n"
	for fields, want := range map[string]string{
		"kubeReserved: {cpu: 0}": "[status]",
		none + "reservedSystemCPUs: 0\nkubeReserved: {cpu: 1}\ntopologyManagerPolicy: restricted": "[status]",
		none + "memoryManagerPolicy: Static\nreservedMemory: [{limits: {memory: 100Mi}}]":         "[cpus status]",
		none + "exclusiveCPUsFromIsolated: true":                                                  "[cpus status]",
		"memoryManagerPolicy: None\nreservedMemory: [{limits: {memory: 100Mi}}]":                  "[status]",
		"topologyManagerPolicy: none\ntopologyManagerScope: pod":                                  "[status]",
		noDisk + "imageGCLowThresholdPercent: 99\nimageMinimumGCAge: 1h":                          "[status]",
		noDisk + "imageMaximumGCAge: 1h":                                                          "[images status]",
		noDisk + "keepWarmImages: [nginx]":                                                        "[images status]",
	} {
		if got := fmt.Sprint(mustSettings(t, fields, nil).Duties()); got != want {
			t.Errorf("%q: got %s, want %s", fields, got, want)
		}
	}
}

func TestAKubeadmFileStartsNoDuty(t *testing.T) {
	text, err := os.ReadFile("testdata/kubelets/kubeadm.yaml")
	if err != nil {
		t.Fatal(err)
	}
	// kind and minikube switch collection off as well.
	for _, more := range []string{"", "imageGCHighThresholdPercent: 100\nevictionHard: {nodefs.available: 0%}\n"} {
		s, err := settingsOf(string(text)+more, tunedKubelet())
		if got := fmt.Sprint(s.Duties()); err != nil || got != "[status]" || len(s.Warnings) > 0 || !s.ImagePolicy().DryRun {
			t.Errorf("with %q: duties %s, %v, %v", more, got, s.Warnings, err)
		}
	}
}
