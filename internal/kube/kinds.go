package kube

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods returns the pods of a namespace, or of all when that is empty.
func (c *Client) Pods(namespace string) Pods {
	return Pods{podResource{client: c.core, plural: "pods", namespace: namespace}, c.node}
}

// Nodes returns the Nodes.
func (c *Client) Nodes() Resource[corev1.Node, corev1.NodeList] {
	return Resource[corev1.Node, corev1.NodeList]{client: c.core, plural: "nodes"}
}

// Events returns the Events of a namespace.
func (c *Client) Events(namespace string) Resource[corev1.Event, corev1.EventList] {
	return Resource[corev1.Event, corev1.EventList]{client: c.core, plural: "events", namespace: namespace}
}

// DaemonSets returns the DaemonSets of a namespace, or of all when that is empty.
func (c *Client) DaemonSets(namespace string) Resource[appsv1.DaemonSet, appsv1.DaemonSetList] {
	return Resource[appsv1.DaemonSet, appsv1.DaemonSetList]{client: c.apps, plural: "daemonsets", namespace: namespace}
}

// CSINodes returns the CSINodes.
func (c *Client) CSINodes() Resource[storagev1.CSINode, storagev1.CSINodeList] {
	return Resource[storagev1.CSINode, storagev1.CSINodeList]{client: c.storage, plural: "csinodes"}
}

// CSIDrivers returns the CSIDrivers.
func (c *Client) CSIDrivers() Resource[storagev1.CSIDriver, storagev1.CSIDriverList] {
	return Resource[storagev1.CSIDriver, storagev1.CSIDriverList]{client: c.storage, plural: "csidrivers"}
}

// VolumeAttachments returns the VolumeAttachments.
func (c *Client) VolumeAttachments() Resource[storagev1.VolumeAttachment, storagev1.VolumeAttachmentList] {
	return Resource[storagev1.VolumeAttachment, storagev1.VolumeAttachmentList]{client: c.storage, plural: "volumeattachments"}
}

// SelfSubjectAccessReviews asks, by Create, what the client itself may do.
func (c *Client) SelfSubjectAccessReviews() Resource[authorizationv1.SelfSubjectAccessReview, metav1.List] {
	return Resource[authorizationv1.SelfSubjectAccessReview, metav1.List]{client: c.authorization, plural: "selfsubjectaccessreviews"}
}

// SubjectAccessReviews asks, by Create, what another user may do.
func (c *Client) SubjectAccessReviews() Resource[authorizationv1.SubjectAccessReview, metav1.List] {
	return Resource[authorizationv1.SubjectAccessReview, metav1.List]{client: c.authorization, plural: "subjectaccessreviews"}
}

// Evict asks for a pod's eviction, which its disruption budgets may refuse unless it is Pending.
func (c *Client) Evict(ctx context.Context, eviction *policyv1.Eviction) error {
	return c.Pods(eviction.Namespace).Request("POST").Name(eviction.Name).SubResource("eviction").Body(eviction).Do(ctx).Error()
}

// EvictAtOnce removes pod from the API without waiting for its containers to end. One that has gone is no error.
func (c *Client) EvictAtOnce(ctx context.Context, pod *corev1.Pod) error {
	eviction := EvictionOf(pod)
	eviction.DeleteOptions.GracePeriodSeconds = new(int64(0))
	if err := c.Evict(ctx, eviction); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// EvictionOf returns an Eviction that the chart allows the agent, and that spares a later pod of the same name.
func EvictionOf(pod *corev1.Pod) *policyv1.Eviction {
	return &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: map[string]string{EvictionLabel: "true"}},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	}
}

// EvictionLabel marks the agent's Evictions. By it the chart's admission policy
// picks those whose pod it must look up, and it refuses the agent any other.
const EvictionLabel = "stowage.dev/eviction"
