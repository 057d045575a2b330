package isolation

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup"
	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

const (
	// A sample is several looks, since a task shows only the CPU on which it last ran.
	looks     = 6
	lookPause = 500 * time.Millisecond
	// kernelThread is PF_KTHREAD among a task's flags.
	kernelThread = 0x00200000
)

// task is a thread that was last on a grant.
type task struct {
	name   string
	kernel bool
	cpu    int
	// first and last are its time slices at those sightings. One that came during the sample ran at least once.
	first, last int64
}

// Noise samples every grant for a few seconds.
func (d *Duty) Noise(ctx context.Context) (report.Noise, error) {
	all, began := d.running(), time.Now()
	var granted cpuset.Set
	before := make([]counts, len(all))
	for i, r := range all {
		granted, before[i] = granted.Union(r.cpus), d.count(r)
	}
	interruptsBefore, tasks := d.readInterrupts(), map[int]*task{}
	for look := 0; len(all) > 0 && look <= looks; look++ {
		if look > 0 && !notify.Sleep(ctx, lookPause) {
			return report.Noise{}, ctx.Err()
		}
		d.look(granted, tasks, look == 0)
	}
	interrupts, machine := d.readInterrupts(), d.Settings.Get().Machine
	noise := report.Noise{Seconds: time.Since(began).Seconds(), Grants: []report.GrantNoise{}}
	for i, r := range all {
		after := d.count(r)
		involuntary, waited, throttled := after.since(before[i])
		g := report.GrantNoise{
			Pod: r.pod.String(), Container: r.name, CPUs: r.cpus, InvoluntarySwitches: involuntary, RunQueueWaitSeconds: waited.Seconds(),
			ThrottledSeconds: throttled.Seconds(), RemoteMemoryBytes: r.remoteBytes(machine), Intruders: []report.Intruder{},
		}
		for tid, t := range tasks {
			_, was := before[i].threads[tid]
			if _, is := after.threads[tid]; !was && !is && t.last > t.first && r.cpus.Contains(t.cpu) && !d.isIn(tid, r.leaf) {
				g.Intruders = append(g.Intruders, t.intruder())
			}
		}
		for id, row := range interrupts {
			if count := row.since(interruptsBefore[id], r.cpus); count > 0 {
				g.Intruders = append(g.Intruders, report.Intruder{Kind: "interrupt", Name: id + " " + row.name, Count: count, Fix: d.interruptFix(id, r)})
			}
		}
		slices.SortFunc(g.Intruders, func(a, b report.Intruder) int {
			return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name))
		})
		noise.Grants = append(noise.Grants, g)
	}
	return noise, nil
}

// isIn is also true for a task that has ended, and so cannot be told from one of the container's own.
func (d *Duty) isIn(tid int, leaf cgroup.Group) bool {
	text, err := os.ReadFile(d.taskFile(tid, "cgroup"))
	return err != nil || strings.Contains(string(text), filepath.Base(filepath.Dir(leaf.Dir))+"/"+filepath.Base(leaf.Dir))
}

func (d *Duty) look(granted cpuset.Set, tasks map[int]*task, first bool) {
	paths, _ := filepath.Glob(filepath.Join(d.Root, "proc/[0-9]*/task/*")) // the pattern is valid
	for _, path := range paths {
		text, _ := os.ReadFile(path + "/stat")
		// The name is in brackets, and may hold any character.
		open, shut := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
		fields := strings.Fields(string(text[shut+1:]))
		if open < 0 || len(fields) < 37 {
			continue
		}
		cpu, _ := strconv.Atoi(fields[36])
		if !granted.Contains(cpu) {
			continue
		}
		tid, _ := strconv.Atoi(filepath.Base(path))
		flags, _ := strconv.ParseUint(fields[6], 10, 64)
		ran := d.schedstat(tid).slices
		if tasks[tid] == nil {
			if tasks[tid] = (&task{first: ran}); !first {
				tasks[tid].first--
			}
		}
		*tasks[tid] = task{string(text[open+1 : shut]), flags&kernelThread != 0, cpu, tasks[tid].first, ran}
	}
}

const askQuiet = "allowQuietCPUs, with the annotation " + workload.QuietCPUsAnnotation

func (t task) intruder() report.Intruder {
	i := report.Intruder{Kind: "kernel thread", Name: t.name, Count: t.last - t.first}
	switch {
	case !t.kernel:
		i.Kind, i.Fix = "process", "cpuPartitions, or before Linux 6.7 confineHostServices"
	case strings.HasPrefix(t.name, "kworker/u") || strings.HasPrefix(t.name, "irq/") || strings.HasPrefix(t.name, "ksoftirqd/"):
		i.Fix = askQuiet
	case strings.HasPrefix(t.name, "rcu"):
		i.Fix = "the boot option rcu_nocbs"
	case strings.Contains(t.name, "/"):
		i.Fix = "none, since each CPU has its own"
	default:
		i.Fix = "the boot option nohz_full"
	}
	return i
}

func (d *Duty) interruptFix(id string, r running) string {
	switch {
	case isDevice(id) && r.pod.Tuning.Quiet && d.Settings.Get().Config.AllowQuietCPUs:
		return "the boot option isolcpus=managed_irq"
	case isDevice(id):
		return askQuiet
	case id == "LOC":
		return "the boot option nohz_full"
	}
	return "none, since the kernel signals its CPUs by it"
}
