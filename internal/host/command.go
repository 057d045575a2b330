package host

import (
	"context"
	"os/exec"
	"syscall"
)

// Command runs a program, by its absolute path, in the host's root. That needs a privileged pod with hostPID.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr, cmd.Dir = &syscall.SysProcAttr{Chroot: "/" + Root}, "/"
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return cmd
}
