// Package cputime measures a process of this machine for the benchmarks.
package cputime

import (
	"time"

	"golang.org/x/sys/unix"
)

// Of returns how long a process has run, in all its threads and in the kernel too.
func Of(pid int) (time.Duration, error) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) encodes it
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used)
	return time.Duration(used.Nano()), err
}
