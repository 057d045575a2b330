package isolation

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/numa"
)

// running is a container that runs on a grant.
type running struct {
	pod  grants.Pod
	name string
	cpus cpuset.Set
	leaf cgroup.Group
}

func (d *Duty) running() (all []running) {
	view := d.Grants.View().InForce()
	writer, err := d.Cgroups()
	if err != nil || view.Rules.Mode != config.Enforce {
		return nil
	}
	for _, pod := range view.Pods {
		for _, c := range pod.Containers {
			if c.State != workload.Running || c.Grant.CPUs.IsEmpty() {
				continue
			}
			if leaf, ok := writer.Tree().LeafGroup(pod.Pod, c.ID); ok {
				all = append(all, running{pod, c.Name, c.Grant.CPUs, leaf})
			}
		}
	}
	return all
}

// thread is what the kernel counts for one.
type thread struct {
	involuntary, slices int64
	waited              time.Duration
}

// counts is one reading of a container's counters.
type counts struct {
	threads   map[int]thread
	throttled time.Duration
}

func (d *Duty) count(r running) counts {
	c := counts{threads: map[int]thread{}, throttled: r.leaf.Throttled()}
	for _, tid := range r.leaf.Threads() {
		t := d.schedstat(tid)
		status, _ := os.ReadFile(d.taskFile(tid, "status")) // it may have ended
		_, rest, _ := strings.Cut(string(status), "nonvoluntary_ctxt_switches:")
		_, _ = fmt.Sscan(rest, &t.involuntary)
		c.threads[tid] = t
	}
	return c
}

func (d *Duty) taskFile(tid int, name string) string {
	return filepath.Join(d.Root, "proc", strconv.Itoa(tid), "task", strconv.Itoa(tid), name)
}

func (d *Duty) schedstat(tid int) (t thread) {
	text, _ := os.ReadFile(d.taskFile(tid, "schedstat")) // it may have ended
	var ran int64
	_, _ = fmt.Sscan(string(text), &ran, &t.waited, &t.slices)
	return t
}

// since leaves out the threads that have ended meanwhile.
func (c counts) since(before counts) (involuntary int64, waited, throttled time.Duration) {
	for tid, now := range c.threads {
		involuntary += max(now.involuntary-before.threads[tid].involuntary, 0)
		waited += max(now.waited-before.threads[tid].waited, 0)
	}
	return involuntary, waited, max(c.throttled-before.throttled, 0)
}

// remoteBytes is a container's anonymous memory on NUMA nodes that have none of its CPUs.
func (r running) remoteBytes(machine *numa.Machine) (bytes int64) {
	amounts := r.leaf.AnonByNode()
	for _, node := range machine.Nodes {
		if !node.CPUs.Overlaps(r.cpus) {
			bytes += amounts[node.ID]
		}
	}
	return bytes
}

// interrupt is one row of /proc/interrupts.
type interrupt struct {
	name  string
	byCPU map[int]int64
}

// readInterrupts returns the rows by their number or, for the processor's own, their code.
func (d *Duty) readInterrupts() map[string]interrupt {
	text, _ := os.ReadFile(filepath.Join(d.Root, "proc/interrupts")) // without it there are none
	head, rows, _ := strings.Cut(string(text), "\n")
	columns, all := strings.Fields(head), map[string]interrupt{}
	for line := range strings.Lines(rows) {
		fields := strings.Fields(line)
		if len(fields) <= len(columns)+1 {
			continue
		}
		row := interrupt{strings.Join(fields[len(columns)+1:], " "), map[int]int64{}}
		for i, column := range columns {
			cpu, _ := strconv.Atoi(strings.TrimPrefix(column, "CPU"))
			if count, _ := strconv.ParseInt(fields[i+1], 10, 64); count > 0 {
				row.byCPU[cpu] = count
			}
		}
		all[strings.TrimSuffix(fields[0], ":")] = row
	}
	return all
}

func (i interrupt) since(before interrupt, cpus cpuset.Set) (count int64) {
	for cpu := range cpus.All() {
		count += max(i.byCPU[cpu]-before.byCPU[cpu], 0)
	}
	return count
}

func isDevice(id string) bool {
	_, err := strconv.Atoi(id)
	return err == nil
}
