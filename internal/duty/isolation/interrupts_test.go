package isolation

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/workload"
)

func TestMaskWithout(t *testing.T) {
	for _, tt := range [][3]string{{"ffff", "4-5", "ffcf"}, {"ff,ffffffff", "31-32", "fe,7fffffff"}, {"3", "0-1", "3"}, {"f", "8", "f"}} {
		if got := maskWithout(tt[0], cpuset.MustParse(tt[1])); got != tt[2] {
			t.Errorf("%s without %s is %s, want %s", tt[0], tt[1], got, tt[2])
		}
	}
}

func TestIrqbalanceKeepsItsOwnBans(t *testing.T) {
	root, err := os.MkdirTemp("", "") // a socket's path must be short
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	dir := filepath.Join(root, host.Root, "run/irqbalance")
	err = errors.Join(err, os.MkdirAll(dir, 0o755), os.MkdirAll(root+"/proc/7", 0o755), os.WriteFile(root+"/proc/7/environ", []byte("A=b\x00IRQBALANCE_BANNED_CPULIST=9\x00"), 0o600))
	listener, other := new(net.ListenConfig).Listen(t.Context(), "unix", dir+"/irqbalance7.sock")
	if err := errors.Join(err, other); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// Each is another agent.
	for _, step := range [][2]string{{"4-5", "settings cpus 4-5,9"}, {"", "settings cpus NULL"}} {
		if err := new(irqbalance).ban(t.Context(), root, root, cpuset.MustParse(step[0]), cpuset.Set{}); err != nil {
			t.Fatal(err)
		}
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != step[1] {
			t.Errorf("it was told %q, want %q", got, step[1])
		}
	}
}

func TestAGovernorChangesOnlyForAWholeClockDomain(t *testing.T) {
	root := t.TempDir()
	for cpu, related := range []string{"0 1", "0 1", "2 3", "2 3"} {
		dir := fmt.Sprint(root, "/sys/devices/system/cpu/cpu", cpu, "/cpufreq")
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/related_cpus", []byte(related), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	changes := (&tuner{Deps: &Deps{Root: root}}).power(tuned{workload.Tuning{Governor: "performance"}, cpuset.Of(1, 2, 3)})
	if len(changes) != 1 || !strings.HasSuffix(changes[0].Path, "cpu2/cpufreq/scaling_governor") {
		t.Errorf("got %v", changes)
	}
}
