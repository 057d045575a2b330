package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// NodeGroup is what Cluster Autoscaler reports of one.
type NodeGroup struct {
	// ID also changes with the group's health, and when the autoscaler restarts.
	ID            string
	Size, MinSize int
	// Candidates counts the nodes that it means to remove.
	Candidates int
}

type autoscalerStatus struct {
	NodeGroups []struct {
		Name   string `json:"name"`
		Health struct {
			CloudProviderTarget int    `json:"cloudProviderTarget"`
			MinSize             int    `json:"minSize"`
			LastTransitionTime  string `json:"lastTransitionTime"`
		} `json:"health"`
		ScaleDown struct {
			Candidates int `json:"candidates"`
		} `json:"scaleDown"`
	} `json:"nodeGroups"`
}

// NodeGroups looks in every namespace for the ConfigMap that a Cluster Autoscaler keeps while it runs.
// A status that cannot be read counts as a group that is about to shrink, so that it hides no other and holds up no scale-down.
func (c *Client) NodeGroups(ctx context.Context) ([]NodeGroup, error) {
	found, err := c.Custom.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).List(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=cluster-autoscaler-status", ResourceVersion: "0",
	})
	if err != nil {
		return nil, err
	}
	var groups []NodeGroup
	for _, configMap := range found.Items {
		text, _, _ := unstructured.NestedString(configMap.Object, "data", "status")
		var status autoscalerStatus
		if yaml.Unmarshal([]byte(text), &status) != nil {
			groups = append(groups, NodeGroup{ID: configMap.GetNamespace(), Size: 1, Candidates: 1})
			continue
		}
		for _, g := range status.NodeGroups {
			groups = append(groups, NodeGroup{
				ID:   fmt.Sprintf("%s/%s@%s", configMap.GetNamespace(), g.Name, g.Health.LastTransitionTime),
				Size: g.Health.CloudProviderTarget, MinSize: g.Health.MinSize, Candidates: g.ScaleDown.Candidates,
			})
		}
	}
	return groups, nil
}
