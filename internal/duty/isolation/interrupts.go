package isolation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/host"
)

const affinityFile = "smp_affinity_list"

func readSet(path string) (cpuset.Set, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return cpuset.Set{}, err
	}
	return cpuset.Parse(string(text))
}

// interrupts moves each interrupt, future ones and unbound kernel work off the quiet CPUs.
func (t *tuner) interrupts(quiet, online cpuset.Set) (changes []host.Setting) {
	if quiet.IsEmpty() {
		return nil
	}
	paths, _ := filepath.Glob(filepath.Join(t.Root, "proc/irq/*", affinityFile)) // the pattern is valid
	for _, path := range paths {
		changes = append(changes, host.Setting{Path: path, Want: func(original string) string {
			cpus, _ := cpuset.Parse(original)
			if rest := cpus.Difference(quiet); rest.Overlaps(online) || !cpus.Overlaps(quiet) {
				return rest.String()
			}
			return online.Difference(quiet).String()
		}})
	}
	for _, path := range []string{"proc/irq/default_smp_affinity", "sys/devices/virtual/workqueue/cpumask"} {
		changes = append(changes, host.Setting{Path: filepath.Join(t.Root, path), Want: func(original string) string { return maskWithout(original, quiet) }})
	}
	return changes
}

// maskWithout clears CPUs in one of the kernel's hexadecimal masks, and keeps its spelling. It never clears the last.
func maskWithout(mask string, cpus cpuset.Set) string {
	const digits = "0123456789abcdef"
	text, first := []byte(mask), 0
	for i := len(text) - 1; i >= 0; i-- {
		if bits := strings.IndexByte(digits, text[i]); bits >= 0 {
			for cpu := range cpus.Intersection(cpuset.Range(first, first+3)).All() {
				bits &^= 1 << (cpu - first)
			}
			text[i], first = digits[bits], first+4
		}
	}
	if strings.Trim(string(text), "0,") == "" {
		return mask
	}
	return string(text)
}

// irqbalance tells that daemon which CPUs to spare. It forgets that at a restart, when its socket gets another name.
type irqbalance struct{ told string }

// ban leaves a file in runDir for as long as a ban stands, so that a later agent lifts it.
func (b *irqbalance) ban(ctx context.Context, root, runDir string, quiet, isolated cpuset.Set) error {
	note := filepath.Join(runDir, "irqbalance-ban")
	if quiet.IsEmpty() && !exists(note) {
		return nil
	}
	sockets, _ := filepath.Glob(filepath.Join(root, host.Root, "run/irqbalance/irqbalance*.sock")) // the pattern is valid
	state := fmt.Sprint(sockets, quiet)
	if state == b.told && !quiet.IsEmpty() {
		return nil
	}
	if err := host.UpdateFile(note, nil); err != nil {
		return err
	}
	for _, socket := range sockets {
		list := "NULL"
		if !quiet.IsEmpty() {
			list = quiet.Union(ownBans(root, socket, isolated)).String()
		}
		// A daemon that has ended leaves its socket.
		if err := tell(ctx, socket, "settings cpus "+list); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("tell irqbalance: %w", err)
		}
	}
	if b.told = state; quiet.IsEmpty() {
		return host.RemoveFile(note)
	}
	return nil
}

// ownBans returns the CPUs that the daemon spares by itself, which a list that it is sent would replace.
func ownBans(root, socket string, isolated cpuset.Set) cpuset.Set {
	pid := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(socket), "irqbalance"), ".sock")
	environment, _ := os.ReadFile(filepath.Join(root, "proc", pid, "environ"))
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		if list, found := strings.CutPrefix(entry, "IRQBALANCE_BANNED_CPULIST="); found {
			cpus, _ := cpuset.Parse(list)
			return cpus
		}
	}
	return isolated
}

// tell sends one command, with the credentials that the daemon demands.
func tell(ctx context.Context, socket, command string) error {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	credentials := syscall.UnixCredentials(&syscall.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}) //nolint:gosec // ids fit
	_, _, err = conn.(*net.UnixConn).WriteMsgUnix([]byte(command), credentials, nil)
	return errors.Join(err, conn.Close())
}
