package isolation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// tuner changes the host for the grants whose pods ask, and puts it back when they end.
type tuner struct {
	*Deps
	irqbalance irqbalance
	// asked is what the last pass tuned for, at that time.
	asked     string
	at        time.Time
	condition report.Condition
	// denied holds the pods that were told of a request which is not allowed.
	denied map[string]bool
}

// hostServices are the units that hold all of the host's own processes.
var hostServices = []string{"system.slice", "user.slice", "init.scope"}

// tuned is one grant with what its pod may have.
type tuned struct {
	workload.Tuning
	cpus cpuset.Set
}

// reconcile returns an error while something is left to put back.
func (t *tuner) reconcile(ctx context.Context, s *settings.Snapshot, enforces bool) (report.Condition, error) {
	var all []tuned
	var services cpuset.Set
	if s.Mode != config.Release {
		all = t.allowed(s.Config.CPU)
	}
	if enforces && s.Config.ConfineHostServices {
		services = s.Reservation.CPUs
	}
	asked := fmt.Sprint(all, services, s.Generation)
	if asked == t.asked && time.Since(t.at) < checkPeriod && s.Mode != config.Release {
		return t.condition, nil
	}
	t.asked, t.at = asked, time.Now()

	var quiet cpuset.Set
	var changes []host.Setting
	for _, grant := range all {
		if grant.Quiet {
			quiet = quiet.Union(grant.cpus)
		}
		changes = append(changes, t.power(grant)...)
	}
	changes = append(changes, t.interrupts(quiet, s.Machine.Online)...)
	for _, unit := range hostServices {
		if dir := filepath.Join(t.Root, host.Cgroups, unit); !services.IsEmpty() && exists(dir) {
			changes = append(changes, fixed(filepath.Join(dir, string(cgroup.CPUs)), services.String()))
		}
	}
	// irqbalance comes first, or it would move interrupts back.
	balanceErr := t.irqbalance.ban(ctx, t.Root, t.RunDir, quiet, s.Machine.Isolated)
	journal := host.Journal{File: filepath.Join(t.RunDir, "tuning.json"), Write: func(path, value string) error { return t.write(ctx, s, path, value) }}
	failed, err := journal.Apply(changes)
	t.condition = t.describe(len(changes) > 0, quiet, failed, errors.Join(err, balanceErr))
	if len(changes) == 0 && !journal.IsEmpty() {
		return t.condition, errors.Join(append(slices.Collect(maps.Values(failed)), err)...)
	}
	return t.condition, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func fixed(path, value string) host.Setting {
	return host.Setting{Path: path, Want: func(string) string { return value }}
}

// write leaves cgroups to their one writer.
func (t *tuner) write(ctx context.Context, s *settings.Snapshot, path, value string) error {
	if filepath.Base(path) != string(cgroup.CPUs) {
		return host.WriteSetting(path, value)
	}
	writer, err := t.Cgroups()
	if err != nil {
		return err
	}
	cpus, _ := cpuset.Parse(value) // it comes from the kernel or from a set
	if cpus.IsEmpty() {
		cpus = s.Possible // a cpuset cannot be cleared
	}
	return writer.ConfineUnit(ctx, filepath.Dir(path), cpus)
}

// allowed returns the running grants whose pods ask for something, cut to what the operator allows.
func (t *tuner) allowed(c config.CPU) (all []tuned) {
	view, denied := t.Grants.View().InForce(), map[string]bool{}
	for _, pod := range view.Pods {
		may := workload.Tuning{Quiet: pod.Tuning.Quiet && c.AllowQuietCPUs, Isolated: pod.Tuning.Isolated && c.AllowIsolatedCPUs}
		if c.AllowCPUPowerSettings {
			may.WakeLatency, may.Governor = pod.Tuning.WakeLatency, pod.Tuning.Governor
		}
		for _, container := range pod.Containers {
			if view.Rules.Mode != config.Enforce || container.Grant.CPUs.IsEmpty() {
				continue
			}
			if may != (workload.Tuning{}) {
				all = append(all, tuned{may, container.Grant.CPUs})
			}
			if may != pod.Tuning && !denied[pod.UID] && !t.denied[pod.UID] {
				t.Events.Pod(pod.Namespace, pod.Name, types.UID(pod.UID), corev1.EventTypeWarning, "TuningNotAllowed",
					"It asks for more than this node allows; see allowQuietCPUs, allowIsolatedCPUs and allowCPUPowerSettings in Stowage's configuration.")
			}
			denied[pod.UID] = may != pod.Tuning
		}
	}
	t.denied = denied
	return all
}

func (t *tuner) power(grant tuned) (changes []host.Setting) {
	for cpu := range grant.cpus.All() {
		dir := filepath.Join(t.Root, "sys/devices/system/cpu", fmt.Sprint("cpu", cpu))
		if grant.WakeLatency != "" {
			changes = append(changes, fixed(dir+"/power/pm_qos_resume_latency_us", grant.WakeLatency))
		}
		// CPUs that share a clock have one file, which is left alone unless all of them are the grant's.
		related, _ := os.ReadFile(dir + "/cpufreq/related_cpus")
		group, _ := cpuset.Parse(strings.Join(strings.Fields(string(related)), ","))
		if grant.Governor != "" && group.IsSubsetOf(grant.cpus) && !group.Overlaps(cpuset.Range(0, cpu).Difference(cpuset.Of(cpu))) {
			changes = append(changes, fixed(dir+"/cpufreq/scaling_governor", grant.Governor))
		}
	}
	return changes
}

func (t *tuner) describe(tunes bool, quiet cpuset.Set, failed map[string]error, err error) report.Condition {
	var stuck, others []string
	for _, path := range slices.Sorted(maps.Keys(failed)) {
		if filepath.Base(path) != affinityFile {
			others = append(others, failed[path].Error())
		} else if effective, _ := readSet(filepath.Join(filepath.Dir(path), "effective_affinity_list")); effective.Overlaps(quiet) {
			stuck = append(stuck, filepath.Base(filepath.Dir(path)))
		}
	}
	say := func(holds bool, reason, message string) report.Condition {
		return report.NewCondition(report.TuningCondition, holds, reason, message)
	}
	switch {
	case err != nil:
		return say(false, "NotApplied", err.Error())
	case len(others) > 0:
		return say(false, "NotApplied", others[0])
	case len(stuck) > 0:
		return say(true, "InterruptsRemain", "the kernel does not let interrupts "+strings.Join(stuck, ", ")+" leave the quiet CPUs; the boot option isolcpus=managed_irq steers those")
	case tunes:
		return say(true, "Applied", "the host is tuned as the settings and the pods ask")
	}
	return say(false, "NothingAsked", "the agent has changed no interrupt, power setting or service of the host")
}
