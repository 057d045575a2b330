package cgroup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const memoryNUMAStat File = "memory.numa_stat"

// AnonByNode returns the cgroup's anonymous memory on each NUMA node, in bytes.
func (g Group) AnonByNode() map[int]int64 {
	text, _ := g.Read(memoryNUMAStat) // a kernel without NUMA has none
	amounts := map[int]int64{}
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "anon ") && !strings.HasPrefix(line, "hierarchical_anon=") {
			continue
		}
		for field := range strings.FieldsSeq(line) {
			var node int
			var amount int64
			if _, err := fmt.Sscanf(field, "N%d=%d", &node, &amount); err == nil && amount > 0 {
				if amounts[node] = amount; g.IsV1() {
					amounts[node] *= int64(os.Getpagesize())
				}
			}
		}
	}
	return amounts
}

// FullestNode returns the NUMA node that has most of that memory.
func (g Group) FullestNode() (node int, known bool) {
	amounts := g.AnonByNode()
	if len(amounts) == 0 {
		return 0, false
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(amounts)), func(a, b int) int { return cmp.Compare(amounts[a], amounts[b]) }), true
}

// Threads returns the ids of the threads that are in the cgroup itself.
func (g Group) Threads() (ids []int) {
	name := "cgroup.threads"
	if g.IsV1() {
		name = "tasks"
	}
	text, _ := os.ReadFile(filepath.Join(g.Dir, name)) // one that has ended has none
	for field := range strings.FieldsSeq(string(text)) {
		if id, err := strconv.Atoi(field); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// Throttled returns for how long its quota has held the cgroup back.
func (g Group) Throttled() (total time.Duration) {
	text, _ := g.Read("cpu.stat") // as above
	for key, unit := range map[string]time.Duration{"throttled_usec ": time.Microsecond, "throttled_time ": time.Nanosecond} {
		var amount int64
		_, rest, _ := strings.Cut(text, key)
		_, _ = fmt.Sscan(rest, &amount)
		total += time.Duration(amount) * unit
	}
	return total
}
