package e2e

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

// hostDaemonCPUs starts a process in a new slice of the host, and returns where it may run.
func (n *node) hostDaemonCPUs() cpuset.Set {
	out := n.sh("systemd-run --quiet --pipe --wait --slice=new%s.slice %s", strings.ToLower(rand.Text()[:6]), tellCPUs)
	return cpuset.MustParse(strings.TrimSpace(strings.TrimPrefix(out, "Cpus_allowed_list:")))
}

func TestIsolationByTheKernel(t *testing.T) {
	n := use(t)
	n.install(strict)
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), "cat /sys/fs/cgroup/cpuset.cpus.partition; exec sleep inf"),
		lab.Container("side", lab.Guaranteed("100m", "16Mi")))
	n.start(db)
	want := strictly(map[string]int{"db/c": 2})
	held := n.settle(want)
	n.eventually("its first line", func() error {
		out, err := n.Logs(n.ctx, db, "c")
		return errors.Join(err, unless(out == "root\n", "it began in a cgroup of the type %q", out))
	})
	n.shows(guestNode, conditionPath(report.CPUPartitions.Key(), "status"), "True")
	if cpus := n.hostDaemonCPUs(); cpus.Overlaps(held["db/c"]) {
		t.Errorf("a host daemon may run on CPUs %s, and the grant is %s", cpus, held["db/c"])
	}

	n.step("it follows a resize and a restart", func(n *node) {
		for _, size := range []int{4, 1} {
			n.resize(db, "c", "cpu", strconv.Itoa(size))
			n.waitApplied(db)
			want.exclusive["db/c"] = size
			n.waitHostLacks(n.settle(want))
		}
		old := n.process("db", "c")
		n.sh("kill -9 %d", old.PID)
		n.eventually("a new run", func() error {
			now, err := n.Process(n.ctx, "db", "c")
			return errors.Join(err, unless(now.PID != old.PID, "the old one is there"))
		})
		held = n.settle(want)
		n.waitHostLacks(held)
	})

	n.step("one setting ends it", func(n *node) {
		n.install(strict + "cpuPartitions: false\n")
		n.waitHostLacks(nil)
		n.stays(want, held)
	})
}

func TestIsolationWithoutTheAgent(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict + "guardTimeout: 0s\n")
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi")), lab.Container("side", lab.Guaranteed("100m", "16Mi")))
	n.start(db)
	held := n.settle(strictly(map[string]int{"db/c": 2}))
	grant := held["db/c"]
	n.waitHostLacks(held)
	n.must(n.Uninstall(n.ctx))

	side := n.process("db", "side")
	n.sh("kill -9 %d; systemctl daemon-reload; systemctl restart kubelet", side.PID)
	n.kubectl("debug", "db", "--image="+lab.WorkloadImage, "--container=debug", "--profile=general")
	late := lab.Pod("late", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
	n.start(late)
	n.process("db", "debug")
	n.eventually("the sidecar's next run", func() error {
		now, err := n.Process(n.ctx, "db", "side")
		return errors.Join(err, unless(now.PID != side.PID, "the old one is there"))
	})
	if first, daemon := n.firstCPUs(late, "c"), n.hostDaemonCPUs(); first.Overlaps(grant) || daemon.Overlaps(grant) {
		t.Errorf("beside the grant %s a Guaranteed pod began on CPUs %s, and a host daemon on %s", grant, first, daemon)
	}
	processes, err := n.Processes(n.ctx)
	n.must(err)
	for _, p := range processes {
		if holder := p.Pod == "db" && p.Container == "c"; holder && !p.CPUs.Equal(grant) || !holder && p.CPUs.Overlaps(grant) {
			t.Errorf("%s, and the grant is %s", p, grant)
		}
	}

	n.sh("kill -9 %d", n.process("db", lab.Pause).PID) // a new sandbox ends the partition
	n.waitHostLacks(nil)
	n.install(strict)
	n.waitHostLacks(n.settle(strictly(map[string]int{"db/c": 2, "late/c": 2})))
}
