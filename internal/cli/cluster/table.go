package cluster

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"stowage.dev/stowage/internal/cli/draw"
	"stowage.dev/stowage/internal/report"
)

// WriteTable writes a line for each node. No cell has a space; - is none, and ? is unknown.
func WriteTable(w io.Writer, nodes []Node) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tAGENT\tRESERVED\tFREE\tPULLING\tQUEUED\tVOLUMES\tFEATURES\tDEGRADED\tLARGEST\tWAITING")
	for _, n := range nodes {
		writeRow(table, n.cells()...)
	}
	return table.Flush()
}

func (n Node) cells() []string {
	live := func(value *int) string {
		if value != nil {
			return strconv.Itoa(*value)
		}
		if n.Reason != "" && !n.answered {
			return "?"
		}
		return ""
	}
	running, waiting := live(nil), live(nil)
	if n.Pulls != nil {
		running, waiting = strconv.Itoa(n.Pulls.Running), strconv.Itoa(n.Pulls.Waiting)
	}
	var volumes, features, faults []string
	for _, driver := range slices.Sorted(maps.Keys(n.Volumes)) {
		volumes = append(volumes, driver+"="+n.Volumes[driver])
	}
	for _, f := range n.Features {
		features = append(features, shortName(f))
	}
	for _, f := range n.Degraded {
		faults = append(faults, f.Reason)
	}
	return []string{
		n.Name, n.agentState(), n.Reserved, live(n.FreeCPUs), running, waiting,
		strings.Join(volumes, ","), strings.Join(features, ","), strings.Join(faults, ","), live(n.LargestGrant), live(n.WaitingPods),
	}
}

func (n Node) agentState() string {
	switch {
	case n.Reason == "":
		return ""
	case !n.Ready:
		return "NotReady"
	case n.Reason == report.ReasonObserving || n.Reason == report.ReasonReleased:
		return n.Reason
	}
	return "Ready"
}

// shortName keeps a node with every feature on one line of a wide terminal.
func shortName(f report.Feature) string {
	return cmp.Or(map[report.Feature]string{
		report.StrictReservation: "strict", report.ExclusiveCPUs: "cpus", report.ExclusiveResize: "resize",
		report.MemoryPinning: "memory", report.NUMAAlignment: "numa", report.PullLimit: "pulls",
		report.ImageAgeing: "ageing", report.LiveVolumeLimits: "volumes", report.CPUPartitions: "partitions",
	}[f], string(f))
}

func writeRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(draw.Plain(cell), "-")
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}
