package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/lab"
)

// hostLoad keeps daemons waking on every CPU that they may use, beside disk and network traffic. Its argument is their pause in seconds.
const hostLoad = `
for i in 1 2 3 4 5 6 7 8; do while :; do sleep 0.05; done & done
while :; do dd if=/dev/zero of=/var/tmp/load bs=64k count=16 oflag=direct status=none; sleep 0.1; done &
while :; do bash -c 'exec 3<>/dev/tcp/10.96.0.1/443'; sleep 0.1; done &
# A daemon that polls from a thread on each CPU, as storage and monitoring agents do.
mkfifo /run/never-$$
for cpu in $(seq 0 15); do bash -c "taskset -pc $cpu \$\$ >/dev/null 2>&1; while :; do read -t $1 <>/run/never-$$; done" & done
wait`

const noiseSample = 20 * time.Second

// daemonLoads are two, since the ratio depends on them. An emulated wake-up takes so long that
// at the usual weight a daemon gets in only 20 times a second, so the busy ones have more.
var daemonLoads = []struct{ name, pause, weight string }{{"light", "0.05", "100"}, {"busy", "0.004", "10000"}}

// BenchmarkNoise counts what disturbs a pinned loop under the kubelet's static policy, by default, and on quiet CPUs.
func BenchmarkNoise(b *testing.B) {
	if err := open(context.WithoutCancel(b.Context()), lab.Standard()); err != nil {
		b.Fatal(err)
	}
	l, ctx := shared, b.Context()
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	sh := func(script string) string {
		b.Helper()
		out, err := l.Run(context.WithoutCancel(ctx), script)
		must(err)
		return strings.TrimSpace(out)
	}
	must(l.WriteFile(ctx, "/root/load", []byte(hostLoad), 0o600))
	measure := func(name string, annotations map[string]string) {
		pod := lab.Pod("loop", lab.Container("c", lab.Guaranteed("1", "32Mi"), busyLoop))
		pod.Annotations = annotations
		must(cmp.Or(l.Create(ctx, pod), l.WaitRunning(ctx, pod)))
		loop, err := l.Process(ctx, "loop", "c")
		must(err)
		count := func() (switches, movable float64) {
			// The queues of NVMe and virtio disks are managed, and so not movable.
			_, err := fmt.Sscan(sh(fmt.Sprintf(`sed -n 's/^nonvoluntary_ctxt_switches://p' /proc/%d/status; `+
				`awk '$1 ~ /^[0-9]+:/ && !/nvme0q[1-9]|-req/ {n += $%d} END {print n + 0}' /proc/interrupts`, loop.PID, loop.CPUs.Max()+2)), &switches, &movable)
			must(err)
			return switches, movable
		}
		for _, load := range daemonLoads {
			sh("systemd-run --quiet --collect --unit=load --slice=load.slice -p CPUAffinity=0-15 sh /root/load " + load.pause +
				"; echo " + load.weight + " >/sys/fs/cgroup/load.slice/cpu.weight")
			// The kernel completes the move of an interrupt when that next comes, which for the random number generator is rare.
			sh("head -c 4096 /dev/hwrng >/dev/null")
			time.Sleep(noiseSample / 4)
			switches, movable := count()
			time.Sleep(noiseSample)
			switchesAfter, movableAfter := count()
			sh("systemctl stop load.slice")
			b.ReportMetric(switchesAfter-switches, name+"-"+load.name+"-switches")
			b.ReportMetric(movableAfter-movable, name+"-"+load.name+"-movable-interrupts")
		}
		must(l.Delete(ctx, pod))
	}

	// Every interrupt that can be is on the CPU that the first grant gets, as irqbalance may have it.
	const aim = "for f in /proc/irq/*/smp_affinity_list; do echo %s >$f || true; done 2>/dev/null"
	sh(fmt.Sprintf(aim, "2"))
	defer sh(fmt.Sprintf(aim, "0-15"))
	must(errors.Join(l.Install(ctx, settings("mode: release")), l.Uninstall(ctx)))
	sh("cp -p " + kubeletConfig + " /root/policy-none; printf 'cpuManagerPolicy: static\\nreservedSystemCPUs: 0-1\\n' >>" + kubeletConfig + "; " + restartWithoutCheckpoints)
	restore := sync.OnceFunc(func() { sh("mv /root/policy-none " + kubeletConfig + "; " + restartWithoutCheckpoints) })
	defer restore()
	measure("kubelet", nil)
	restore()
	must(l.Install(ctx, strict+allowTuning))
	measure("default", nil)
	measure("quiet", map[string]string{workload.QuietCPUsAnnotation: "true"})
	b.ReportMetric(0, "ns/op")
}
