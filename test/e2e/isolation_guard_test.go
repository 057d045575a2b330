package e2e

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

// withGuard takes back the lab's override, so that the file decides.
const withGuard = "configOverrides.guardTimeout="

func (n *node) awaitGuards(count string) {
	n.t.Helper()
	n.eventually(count+" guards", func() error {
		got, err := n.Run(n.ctx, "grep -lE 'stowage.guard' /proc/[0-9]*/cmdline 2>/dev/null | xargs -r -n1 dirname | xargs -r -I@ readlink @/exe | grep -c guard/stowage || true")
		return errors.Join(err, unless(strings.TrimSpace(got) == count, "there are %s", got))
	})
}

func TestIsolationByTheGuard(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -rf /var/lib/stowage/guard /opt/nri")
		return err
	})
	runtime := n.sh("systemctl show -p MainPID containerd")
	n.install(strict, withGuard)
	n.shows(guestNode, conditionPath(report.GuardCondition, "reason"), "Installed")
	if n.awaitGuards("1"); n.sh("systemctl show -p MainPID containerd") != runtime {
		t.Error("the runtime was restarted")
	}
	// It logs its CPUs at each start.
	shared := lab.Pod("shared", lab.Container("c", lab.Burstable("100m"), tellCPUsAndStay))
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi"), tellCPUsAndStay))
	n.start(shared)

	n.step("a pinned pod waits for the agent, through a reboot that lets no pod onto reserved CPUs", func(n *node) {
		n.must(errors.Join(n.Upgrade(n.ctx, strict, withGuard, "nodeSelector.nowhere=here"), n.WaitNoAgent(n.ctx), n.Reboot(n.ctx)))
		n.create(db)
		n.waitRefused(db, "waits for the agent")
		n.eventually("the shared pod's next run", func() error {
			return cmp.Or(n.Refresh(n.ctx, shared), unless(lab.Status(shared, "c").RestartCount > 0 && lab.Status(shared, "c").State.Running != nil, "it has not begun"))
		})
		if first := n.firstCPUs(shared, "c"); first.Overlaps(cpuset.Of(0, 1)) {
			n.t.Errorf("after the reboot it began on %s", first)
		}
		n.install(strict+"guardTimeout: 10s\n", withGuard)
		n.must(n.WaitRunning(n.ctx, db))
		if held := n.settle(strictly(map[string]int{"db/c": 2})); !n.firstCPUs(db, "c").Equal(held["db/c"]) {
			n.t.Errorf("db began on %s", n.firstCPUs(db, "c"))
		}
		n.awaitGuards("1")
	})
	n.step("it fails open when the agent is removed by force", func(n *node) {
		n.must(n.Uninstall(n.ctx))
		n.start(lab.Pod("late", lab.Container("c", lab.Guaranteed("2", "32Mi"))))
	})
	n.install(strict+"mode: release\n", withGuard)
	n.awaitGuards("0")
	n.sh("test ! -e /opt/nri -a ! -e /var/lib/stowage/guard")
}
