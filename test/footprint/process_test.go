package footprint

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/cputime"
)

type process struct {
	b   *testing.B
	pid int
}

// mebibytes reads a size from the process's status file.
func (p process) mebibytes(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	must(p.b, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	must(p.b, err)
	return kib / 1024
}

func (p process) cpuTime() time.Duration {
	used, err := cputime.Of(p.pid)
	must(p.b, err)
	return used
}
