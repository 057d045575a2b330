package kubelet

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// AwaitExit returns true at the moment that a process ends. It returns false when ctx does, and at once before Linux 5.3.
func AwaitExit(ctx context.Context, pid int) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return errors.Is(err, unix.ESRCH)
	}
	_ = unix.SetNonblock(fd, true) // without it the wait below fails
	file := os.NewFile(uintptr(fd), "pidfd")
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	conn, err := file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	}) == nil
}
