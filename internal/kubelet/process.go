package kubelet

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

type process struct {
	pid  int
	dir  string
	args []string
	// service is set for a child of init.
	service bool
}

// program says which processes are looked for, by their name and by their command line.
type program struct {
	named func(comm string) bool
	runs  func(args []string) bool
}

var standalone = program{isKubelet, func(args []string) bool {
	return isKubelet(path.Base(args[0])) && !slices.ContainsFunc(args[1:], onlyPrints)
}}

// findProcess prefers a child of init, then the lowest pid.
func findProcess(root fs.FS, wanted program) (process, bool) {
	entries, _ := fs.ReadDir(root, "proc")
	var best process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p, ok := readProcess(root, pid, wanted)
		if ok && (best.pid == 0 || p.service && !best.service || p.service == best.service && p.pid < best.pid) {
			best = p
		}
	}
	return best, best.pid != 0
}

func readProcess(root fs.FS, pid int, wanted program) (process, bool) {
	p := process{pid: pid, dir: path.Join("proc", strconv.Itoa(pid))}
	// Reading cmdline takes the process's memory lock, and can hang; comm does not.
	if comm, err := fs.ReadFile(root, path.Join(p.dir, "comm")); err == nil && !wanted.named(strings.TrimSpace(string(comm))) {
		return p, false
	}
	cmdline, _ := fs.ReadFile(root, path.Join(p.dir, "cmdline"))
	p.args = strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	if !wanted.runs(p.args) {
		return p, false
	}
	// Any pod may call a process "kubelet", and a nested cluster has real ones.
	cgroups, _ := fs.ReadFile(root, path.Join(p.dir, "cgroup"))
	if strings.Contains(string(cgroups), "kubepods") {
		return p, false
	}
	status, _ := fs.ReadFile(root, path.Join(p.dir, "status"))
	for line := range strings.Lines(string(status)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "NSpid:" && len(words) > 2, words[0] == "Uid:" && words[1] != "0":
			return p, false
		case words[0] == "PPid:":
			p.service = words[1] == "1"
		}
	}
	return p, true
}

func isKubelet(name string) bool { return name == "kubelet" }

func onlyPrints(arg string) bool {
	return slices.Contains([]string{"--version", "--version=true", "--version=raw", "--help", "-h"}, arg)
}
