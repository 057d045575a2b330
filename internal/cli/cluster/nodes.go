package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/report"
)

// Node is one row of the table. The JSON is stable.
type Node struct {
	Name string `json:"name"`
	// Ready and Reason are those of StowageReady. Reason is empty where no agent has published it.
	Ready  bool   `json:"ready"`
	Reason string `json:"reason"`
	// Features are those that work.
	Features []report.Feature `json:"features"`
	Reserved string           `json:"reserved"`
	// Volumes has each CSI driver's count, a number or "unlimited".
	Volumes  map[string]string `json:"volumes"`
	Degraded []Fault           `json:"degraded"`

	// FreeCPUs are neither reserved nor granted. It and Pulls are absent unless the agent was asked and knows.
	FreeCPUs *int   `json:"freeCPUs,omitempty"`
	Pulls    *Pulls `json:"pulls,omitempty"`
	// LargestGrant is in CPUs, and WaitingPods are bound to the node and lack room. They are absent likewise.
	LargestGrant *int `json:"largestGrant,omitempty"`
	WaitingPods  *int `json:"waitingPods,omitempty"`

	answered bool
}

// Pulls is the queue of a node's pull gate.
type Pulls struct {
	Running int `json:"running"`
	Waiting int `json:"waiting"`
}

// Fault is something that does not work as configured. Features are those that it stops.
type Fault struct {
	Reason   string           `json:"reason"`
	Message  string           `json:"message"`
	Features []report.Feature `json:"features,omitempty"`
}

// Nodes returns what the agents have published on the Nodes that a label selector matches, at one request for each 500.
func (c *Cluster) Nodes(ctx context.Context, selector string) ([]Node, error) {
	rows := []Node{}
	opts := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		page, err := c.api.Nodes().List(ctx, opts)
		if err != nil {
			return nil, fmt.Errorf("list the nodes: %w", err)
		}
		for i := range page.Items {
			rows = append(rows, rowOf(&page.Items[i]))
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			return rows, nil
		}
	}
}

func rowOf(node *corev1.Node) Node {
	row := Node{Name: node.Name, Features: []report.Feature{}, Volumes: map[string]string{}, Degraded: []Fault{}}
	conditions := map[string]corev1.NodeCondition{}
	for _, c := range node.Status.Conditions {
		conditions[string(c.Type)] = c
	}
	ready, published := conditions[report.ReadyCondition]
	if !published {
		return row
	}
	row.Ready, row.Reason = ready.Status == corev1.ConditionTrue, ready.Reason
	row.Reserved = conditions[report.ReservedCondition].Message
	for entry := range strings.SplitSeq(conditions[report.VolumeCountsCondition].Message, ",") {
		if driver, count, ok := strings.Cut(entry, "="); ok {
			row.Volumes[driver] = count
		}
	}
	if kubelet, ok := conditions[string(corev1.NodeReady)]; ok && kubelet.Status != corev1.ConditionTrue {
		row.degrade("NodeNotReady", "the rest may be out of date: "+kubelet.Message)
	}
	if !slices.Contains([]string{report.ReasonReady, report.ReasonObserving, report.ReasonReleased}, ready.Reason) {
		row.degrade(ready.Reason, ready.Message)
	}
	for _, feature := range report.Features() {
		switch c := conditions[feature.Key()]; {
		case c.Status == corev1.ConditionTrue:
			row.Features = append(row.Features, feature)
		case feature == report.CPUPartitions && (c.Reason == "KernelTooOld" || c.Reason == "CgroupV1"):
			// The feature is on by default, and nobody asked this node for it.
		case c.Status == corev1.ConditionFalse && c.Reason != report.Off("").Reason:
			fault := row.degrade(c.Reason, c.Message)
			fault.Features = append(fault.Features, feature)
		}
	}
	if c := conditions[report.ExcessAllocatableCondition]; c.Status == corev1.ConditionTrue {
		row.degrade(c.Reason, c.Message)
	}
	return row
}

// degrade lists a reason once, however many conditions give it.
func (n *Node) degrade(reason, message string) *Fault {
	i := slices.IndexFunc(n.Degraded, func(f Fault) bool { return f.Reason == reason })
	if i < 0 {
		i, n.Degraded = len(n.Degraded), append(n.Degraded, Fault{Reason: reason, Message: message})
	}
	return &n.Degraded[i]
}
