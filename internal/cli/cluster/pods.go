package cluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/workload"
)

// PinnedContainer is one row of `kubectl stowage pods`. The JSON is stable.
type PinnedContainer struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Node      string `json:"node"`
	// CPUs is empty for one that waits, or has only its memory pinned.
	CPUs      cpuset.Set `json:"cpus"`
	NUMANodes cpuset.Set `json:"numaNodes"`
	// State is Pinned, Observed, or the kind of a problem.
	State   string `json:"state"`
	Message string `json:"message,omitempty"`
}

// PodFilter chooses pods. An empty field matches all.
type PodFilter struct{ Namespace, Labels, Node string }

// PinnedContainers asks the agents of the nodes on which the chosen pods are.
func (c *Cluster) PinnedContainers(ctx context.Context, filter PodFilter) ([]PinnedContainer, []Unanswered, error) {
	chosen, nodes := map[string]bool{}, map[string]bool{}
	opts := metav1.ListOptions{LabelSelector: filter.Labels, Limit: pageSize}
	if filter.Node != "" {
		opts.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", filter.Node).String()
	}
	for more := true; more; more = opts.Continue != "" {
		page, err := c.api.Pods(filter.Namespace).List(ctx, opts)
		if err != nil {
			return nil, nil, fmt.Errorf("list the pods: %w", err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; pod.Spec.NodeName != "" && workload.MayBePinned(pod) {
				chosen[pod.Namespace+"/"+pod.Name], nodes[pod.Spec.NodeName] = true, true
			}
		}
		opts.Continue = page.Continue
	}
	statuses, unanswered := eachNode(ctx, slices.Sorted(maps.Keys(nodes)), func(ctx context.Context, node string) (report.Status, error) {
		return Ask[report.Status](ctx, c, node, "status")
	})
	rows := []PinnedContainer{}
	for _, status := range statuses {
		rows = append(rows, slices.DeleteFunc(pinnedOn(status), func(row PinnedContainer) bool { return !chosen[row.Namespace+"/"+row.Pod] })...)
	}
	slices.SortStableFunc(rows, func(a, b PinnedContainer) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod))
	})
	return rows, unanswered, nil
}

func pinnedOn(status report.Status) (rows []PinnedContainer) {
	for _, pod := range status.CPUs.Pods {
		namespace, name, _ := strings.Cut(pod.Pod, "/")
		for _, c := range pod.Containers {
			row := PinnedContainer{Namespace: namespace, Pod: name, Container: c.Name, Node: status.Node, NUMANodes: c.Mems, State: "Pinned"}
			if c.Exclusive && status.Machine != nil {
				row.CPUs = c.CPUs
				for _, node := range status.Machine.Nodes {
					if node.CPUs.Overlaps(c.CPUs) {
						row.NUMANodes = row.NUMANodes.Union(cpuset.Of(node.ID))
					}
				}
			}
			switch {
			case c.Problem != nil:
				row.State, row.Message = c.Problem.Kind, c.Problem.Message
			case !c.Exclusive && c.Mems.IsEmpty():
				continue
			case !status.CPUs.Enforced && status.CPUs.WindDown == nil && status.CPUs.GrantsThrough != "kubelet":
				row.State = "Observed"
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// WritePods writes a line for each container.
func WritePods(w io.Writer, rows []PinnedContainer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAMESPACE\tPOD\tCONTAINER\tNODE\tCPUS\tNUMA\tSTATE")
	for _, row := range rows {
		writeRow(table, row.Namespace, row.Pod, row.Container, row.Node, row.CPUs.String(), row.NUMANodes.String(), row.State)
	}
	return table.Flush()
}
