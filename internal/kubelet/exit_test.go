package kubelet

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAwaitExitReturnsWhenTheProcessEnds(t *testing.T) {
	cat := exec.CommandContext(t.Context(), "cat")
	input, err := cat.StdinPipe()
	if err != nil || cat.Start() != nil {
		t.Fatal("cat does not start", err)
	}
	fd, err := unix.PidfdOpen(cat.Process.Pid, 0)
	if err != nil || unix.Close(fd) != nil {
		t.Skip("this kernel has no pidfd:", err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if AwaitExit(brief, cat.Process.Pid) {
		t.Error("it reports the end of a process that runs")
	}
	time.AfterFunc(20*time.Millisecond, func() { _ = input.Close() })
	if !AwaitExit(t.Context(), cat.Process.Pid) || cat.Wait() != nil || !AwaitExit(t.Context(), cat.Process.Pid) {
		t.Error("it misses the end")
	}
}
