package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

const (
	allowTuning = "allowQuietCPUs: true\nallowIsolatedCPUs: true\nallowCPUPowerSettings: true\n"
	hostTuning  = "grep . /proc/irq/*/smp_affinity_list /proc/irq/default_smp_affinity /sys/devices/virtual/workqueue/cpumask /sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us" +
		" /sys/fs/cgroup/system.slice/cpuset.cpus; systemctl show -p AllowedCPUs system.slice"
	busyLoop = "while :; do :; done"
)

func TestIsolationOnRequest(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	// The lab keeps its services on the reserved CPUs by itself.
	const setServices = "systemctl set-property --runtime system.slice AllowedCPUs="
	n.sh(setServices + "0-1,15")
	n.cleanup(func(ctx context.Context) error { _, err := n.Run(ctx, setServices+"0-1"); return err })
	before := n.sh("%s", hostTuning)
	// It is written for OpenShift.
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	db.Annotations = map[string]string{"irq-load-balancing.crio.io": "disable", "cpu-load-balancing.crio.io": "disable", "cpu-c-states.crio.io": "max_latency:10"}
	n.start(db)
	if n.waitPodEvent(db, "TuningNotAllowed", "allowQuietCPUs"); n.sh("%s", hostTuning) != before {
		t.Error("the defaults changed the host")
	}

	n.install(strict + allowTuning + "confineHostServices: true\n")
	grant := n.process("db", "c").CPUs
	n.waitFiles(n.process("db", "c").Cgroup, cgroupFiles{"cpuset.cpus.partition": "isolated"})
	n.waitFiles(fmt.Sprint("/sys/devices/system/cpu/cpu", grant.Max(), "/power"), cgroupFiles{"pm_qos_resume_latency_us": "10"})
	n.shows(guestNode, conditionPath(report.TuningCondition, "status"), "True")
	remain := n.kubectl("get", guestNode, "-o", "jsonpath="+conditionPath(report.TuningCondition, "message"))
	for line := range strings.Lines(n.sh("cd /proc/irq; grep . */effective_affinity_list")) {
		irq, cpus, _ := strings.Cut(strings.TrimSpace(line), "/effective_affinity_list:")
		// The kernel moves an interrupt when it next arrives.
		if asked := cpuset.MustParse(n.read("/proc/irq/" + irq + "/smp_affinity_list")); cpuset.MustParse(cpus).Overlaps(grant) && asked.Overlaps(grant) && !strings.Contains(remain, irq) {
			t.Errorf("interrupt %s is on CPUs %s, and the condition says %q", irq, cpus, remain)
		}
	}
	if mask, services := n.read("/sys/devices/virtual/workqueue/cpumask"), n.sh("systemctl show --value -p AllowedCPUs system.slice"); mask == "ffff" || services != "0-1" {
		t.Errorf("unbound work has the mask %s, and the services CPUs %s", mask, services)
	}

	n.must(n.KillAgent(n.ctx))
	n.install(strict + "mode: release\n")
	n.eventually("the host's own values", func() error {
		now := n.sh("%s", hostTuning)
		return unless(now == before, "it has\n%s\nand had\n%s", now, before)
	})
}

func TestIsolationNoiseNamesIntruders(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict + "cpuPartitions: false\n")
	n.start(lab.Pod("db", lab.Container("c", lab.Guaranteed("1", "32Mi"), busyLoop)))
	cpu := n.settle(strictly(map[string]int{"db/c": 1}))["db/c"]
	n.sh("systemd-run --quiet --collect --unit=intruder --slice=intruder.slice -p CPUAffinity=%s -p AllowedCPUs=%[1]s md5sum /dev/zero", cpu)
	n.cleanup(func(ctx context.Context) error { _, err := n.Run(ctx, "systemctl stop intruder.slice"); return err })
	_, err := n.AgentGet(n.ctx, "/metrics")
	n.must(err)
	out, err := n.usePlugin()("stowage noise db -o json")
	var noise report.Noise
	n.must(errors.Join(err, json.Unmarshal([]byte(out), &noise)))
	named := func(kind, name string) bool {
		return slices.ContainsFunc(noise.Grants[0].Intruders, func(i report.Intruder) bool { return i.Kind == kind && strings.HasPrefix(i.Name, name) && i.Fix != "" })
	}
	if g := noise.Grants[0]; !named("process", "md5sum") || named("process", "sh") || !named("interrupt", "LOC") || g.InvoluntarySwitches == 0 || g.RunQueueWaitSeconds == 0 {
		t.Errorf("got %s", out)
	}
	n.waitCountRise("stowage_grant_involuntary_switches_total", 1)
	t.Log(n.stowage("noise default/db"))
}

func TestIsolationBesideIrqbalance(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	before := n.sh("cd /proc/irq; for f in */smp_affinity_list; do echo \"echo $(cat $f) > /proc/irq/$f\"; done")
	n.sh("systemd-run --quiet --collect --unit=irqbalance -p RuntimeDirectory=irqbalance -E IRQBALANCE_BANNED_CPULIST=15 /usr/sbin/irqbalance --debug --interval=1")
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "systemctl stop irqbalance; ("+before+") 2>/dev/null || true")
		return err
	})
	// It logs its bans whenever it takes them up.
	spares := func(cpus cpuset.Set) {
		t.Helper()
		var mask uint64
		for cpu := range cpus.All() {
			mask |= 1 << cpu
		}
		n.eventually("irqbalance sparing CPUs "+cpus.String(), func() error {
			last, err := n.Run(n.ctx, "journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID irqbalance) | grep '^Banned CPUs' | tail -1")
			return errors.Join(err, unless(strings.TrimSpace(last) == fmt.Sprintf("Banned CPUs: %08x", mask), "it says %q", last))
		})
	}
	own := cpuset.Of(15)
	spares(own)

	n.install(strict + allowTuning)
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	db.Annotations = map[string]string{"irq-load-balancing.crio.io": "disable"}
	n.start(db)
	grant := n.process("db", "c").CPUs
	spares(own.Union(grant))
	n.sh("systemctl restart irqbalance")
	spares(own.Union(grant))
	n.must(n.Delete(n.ctx, db))
	spares(own)
}
