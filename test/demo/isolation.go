package main

import (
	"context"

	"stowage.dev/stowage/test/lab"
)

func isolation(ctx context.Context, l *lab.Lab) error {
	say("Each grant is a cpuset partition, so the kernel keeps even the host's services off it. A new one may use these CPUs:")
	out, err := l.Run(ctx, "systemd-run --quiet --pipe --wait --slice=demo.slice -p CPUAffinity=0-15 grep Cpus_allowed_list /proc/self/status")
	if err != nil {
		return err
	}
	say("%s", indent(out))
	return showStowage(ctx, l, "noise default/database", "involuntary")
}
