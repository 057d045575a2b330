package report

import (
	"fmt"
	"io"
	"strings"

	"stowage.dev/stowage/internal/cli/draw"
)

func (c CPUs) describe(t *text) {
	summary := "policy " + c.Policy
	if c.Strict {
		summary += ", strict reservation"
	}
	if c.GrantsThrough != "" {
		summary += ", grants through " + c.GrantsThrough
	}
	switch {
	case c.WindDown != nil:
		t.line("CPUs", summary+"; winding down")
		c.WindDown.describe(t)
	case c.Enforced:
		t.line("CPUs", summary)
	default:
		t.line("CPUs", summary+"; not enforced")
	}
	for _, note := range c.Notes {
		t.line("Note", note)
	}
	for _, pod := range c.Pods {
		for _, container := range pod.Containers {
			if p := container.Problem; p != nil {
				t.line("Unplaced", fmt.Sprintf("%s/%s: %s", pod.Pod, container.Name, p.Message))
			}
			if container.WhyNoPartition != "" && c.Partitions {
				t.line("Note", fmt.Sprintf("%s/%s has no partition: %s", pod.Pod, container.Name, container.WhyNoPartition))
			}
		}
	}
}

func (w *WindDown) describe(t *text) {
	for _, g := range w.Grants {
		var kept []string
		if !g.CPUs.IsEmpty() {
			kept = append(kept, "CPUs "+g.CPUs.String())
		}
		if !g.Mems.IsEmpty() {
			kept = append(kept, "memory nodes "+g.Mems.String())
		}
		t.line("Left", fmt.Sprintf("%s/%s keeps %s until it ends", g.Pod, g.Container, strings.Join(kept, " and ")))
	}
	for _, left := range w.Left {
		t.line("Left", left)
	}
}

// Owners returns who has which CPUs, for drawing.
func (c CPUs) Owners() []draw.Owner {
	owners := []draw.Owner{{Kind: draw.Shared, CPUs: c.Shared}}
	if !c.Reserved.IsEmpty() {
		owners = append(owners, draw.Owner{Kind: draw.Reserved, Name: "from the " + c.ReservedSource, CPUs: c.Reserved})
	}
	for _, pod := range c.Pods {
		for _, container := range pod.Containers {
			if container.Exclusive {
				owners = append(owners, draw.Owner{Kind: draw.Grant, Name: pod.Pod + "/" + container.Name, CPUs: container.CPUs})
			}
		}
	}
	return owners
}

// WriteText writes the pod's account for a person.
func (p Pod) WriteText(w io.Writer, style draw.Style) error {
	t := text{style: style}
	t.line("Pod", fmt.Sprintf("%s (%s)", p.Pod, p.QoS))
	for _, c := range p.Containers {
		t.WriteString("\n")
		t.line("Container", fmt.Sprintf("%s (%s)", c.Name, c.State))
		switch {
		case c.Exclusive:
			t.line("CPUs", c.CPUs.String()+", exclusive")
		case !c.CPUs.IsEmpty():
			t.line("CPUs", c.CPUs.String()+", shared")
		}
		switch {
		case c.Partition != "":
			t.line("Partition", c.Partition+", so the kernel keeps every other cgroup off these CPUs")
		case c.WhyNoPartition != "":
			t.line("Partition", "none: "+c.WhyNoPartition)
		}
		if !c.Mems.IsEmpty() {
			t.line("Memory", "on NUMA nodes "+c.Mems.String())
		}
		if c.Why != "" {
			t.line("Why", c.Why)
		}
		if len(c.UnknownDevices) > 0 {
			t.line("Devices", "NUMA node unknown for "+strings.Join(c.UnknownDevices, ", "))
		}
		if c.Problem != nil {
			t.line("Unplaced", fmt.Sprintf("%s (%s): %s", c.Problem.Kind, c.Problem.Reason, c.Problem.Message))
		}
	}
	_, err := io.WriteString(w, t.String())
	return err
}
