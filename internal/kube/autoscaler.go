package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HasClusterAutoscaler looks in every namespace for the ConfigMap that one keeps while it runs.
func (c *Client) HasClusterAutoscaler(ctx context.Context) (bool, error) {
	found, err := c.Custom.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).List(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=cluster-autoscaler-status", ResourceVersion: "0",
	})
	return err == nil && len(found.Items) > 0, err
}
