package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"stowage.dev/stowage/internal/host"
)

// hostRoot is the host's / in a privileged pod that shares the host's processes.
const hostRoot = "/" + host.Root

// InPod reports whether this process is in the agent's image and sees a host with another root.
// It goes by the image's bareness, so that a chroot or a build container, which has a shell, never counts.
func InPod() bool {
	if _, err := os.Lstat("/bin/sh"); err == nil {
		return false
	}
	own, errOwn := os.Stat("/")
	host, errHost := os.Stat(hostRoot)
	return errOwn == nil && errHost == nil && !os.SameFile(own, host)
}

// OnHost runs this binary with args, such as gate install, in the host's root, and returns what it says.
func OnHost(ctx context.Context, args ...string) (Outcome, error) {
	cmd := host.Command(ctx, "/proc/self/exe", args...)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=2")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		return Outcome(bytes.TrimSpace(out)), nil
	}
	if _, reason, ok := strings.Cut("\n"+stderr.String(), "\nstowage: "); ok {
		return "", errors.New(strings.TrimSpace(reason))
	}
	return "", fmt.Errorf("run the installer on the host, which needs a privileged pod with hostPID: %w", err)
}
