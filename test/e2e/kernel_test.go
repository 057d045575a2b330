package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/test/lab"
)

const rootCgroup = "/sys/fs/cgroup"

// kernelWarnings returns the warnings and faults that the guest's kernel has logged since it booted.
func (n *node) kernelWarnings(ctx context.Context) (string, error) {
	return n.Run(ctx, "dmesg --level=emerg,alert,crit,warn | grep -E 'WARNING: CPU|BUG:|Oops' || true")
}

// watchKernel fails the test if the kernel warns, or if the host lacks a CPU once the test's pods are gone.
func (n *node) watchKernel() {
	before, err := n.kernelWarnings(n.ctx)
	n.must(err)
	n.cleanup(func(ctx context.Context) error {
		now, err := n.kernelWarnings(ctx)
		if news := strings.TrimPrefix(now, before); err != nil || news != "" {
			return errors.Join(err, fmt.Errorf("the kernel has logged: %s", news))
		}
		if n.Profile().Old {
			return nil
		}
		return lab.Wait(ctx, "the root cgroup to have every CPU", func(ctx context.Context) error {
			online, onlineErr := n.ReadFile(ctx, "/sys/devices/system/cpu/online")
			have, err := n.ReadFile(ctx, rootCgroup+"/cpuset.cpus.effective")
			return errors.Join(onlineErr, err, unless(have == online, "it has %s of %s", have, online))
		})
	})
}

// waitHostLacks waits until the host's own processes have exactly the CPUs that are not in these grants.
func (n *node) waitHostLacks(held grants) {
	n.t.Helper()
	n.eventually("the partitions", func() error {
		online, onlineErr := n.ReadFile(n.ctx, "/sys/devices/system/cpu/online")
		have, err := n.ReadFile(n.ctx, rootCgroup+"/cpuset.cpus.effective")
		if err := errors.Join(onlineErr, err); err != nil {
			return err
		}
		want := cpuset.MustParse(online).Difference(held.union())
		return unless(have == want.String(), "the host has CPUs %s, want %s", have, want)
	})
}
