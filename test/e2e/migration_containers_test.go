package e2e

import (
	"strings"
	"testing"

	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/lab"
)

func TestMigrationOfSingleContainers(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	const allowed = "allowBurstableExclusiveCPUs: true\n"
	n.install(strict + allowed)
	meshed := lab.Pod("meshed", lab.Container("proxy", lab.Burstable("100m")), lab.Container("db", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
	meshed.Annotations[workload.ContainerCPUsPrefix+"db"] = "true"
	mixed := lab.Pod("mixed", lab.Container("declines", lab.Guaranteed("1", "32Mi")), lab.Container("mistyped", lab.Guaranteed("1", "32Mi")))
	mixed.Annotations[workload.ContainerCPUsPrefix+"declines"], mixed.Annotations[workload.ContainerCPUsPrefix+"mistyped"] = "false", "flase"
	n.start(lab.Pod("web", lab.Container("c", lab.Burstable("100m"))), meshed, mixed)
	want := strictly(map[string]int{"meshed/db": 2, "mixed/mistyped": 1})
	held := n.settle(want)
	n.waitHostLacks(held)
	n.waitPodEvent(mixed, "InvalidAnnotation", `"flase"`)
	n.waitFiles(n.process("meshed", "db").Cgroup, cgroupFiles{"cpu.max": "max 100000"})
	if first := n.firstCPUs(meshed, "db"); !first.Equal(held["meshed/db"]) || !strings.Contains(n.stowage("explain default/mixed"), "it declines") {
		t.Errorf("db began on %s, and explain says %s", first, n.stowage("explain default/mixed"))
	}

	n.step("it is resized, and holds without partitions", func(n *node) {
		n.install(strict + allowed + "cpuPartitions: false\n")
		n.resize(meshed, "db", "cpu", "3")
		want.exclusive["meshed/db"] = 3
		n.waitApplied(meshed)
		held = n.settle(want)
		late := lab.Pod("late", lab.Container("c", lab.Burstable("100m"), tellCPUsAndStay))
		n.start(late)
		n.sh("systemctl daemon-reload")
		if first := n.firstCPUs(late, "c"); first.Overlaps(n.stays(want, held).union()) {
			n.t.Errorf("a new Burstable pod began on %s", first)
		}
	})
	n.install(strict)
	delete(want.exclusive, "meshed/db")
	n.settle(want)
	n.must(n.Delete(n.ctx, mixed))
	n.sh("systemctl daemon-reload")
	n.settle(strictly(nil))
}
