// Package restart finds out whether the kubelet can be restarted without killing a pod.
package restart

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
)

const (
	apiTimeout = 15 * time.Second
	// maxNamed keeps a message within what a condition holds.
	maxNamed = 5
)

// Rejections reads the Node, its pods and the kubelet's files under root afresh. An error means that nothing is known.
func Rejections(ctx context.Context, api *kube.Client, nodeName string, root fs.FS) ([]admission.Rejection, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	node, err := api.Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the Node: %w", err)
	}
	list, err := api.Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", nodeName).String()})
	if err != nil {
		return nil, fmt.Errorf("list the node's pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	var next corev1.ResourceList
	if k, err := kubelet.Live(root); err == nil {
		next = k.Config.Allocatable(node.Status.Capacity)
		for name, amount := range k.Next().Config.Allocatable(node.Status.Capacity) {
			if other, ok := next[name]; !ok || amount.Cmp(other) < 0 {
				next[name] = amount
			}
		}
	}
	return admission.Rejections(node, pods, next), nil
}

// Refusal returns why the kubelet must not be restarted, or nil where there is no rejection.
func Refusal(rejections []admission.Rejection) error {
	if len(rejections) == 0 {
		return nil
	}
	var causes []string
	for _, r := range rejections[:min(len(rejections), maxNamed)] {
		causes = append(causes, fmt.Sprintf("%s (%s)", r.Pod, r.Cause))
	}
	if more := len(rejections) - maxNamed; more > 0 {
		causes = append(causes, fmt.Sprintf("%d more", more))
	}
	return errors.New("the kubelet is not restarted, since it would then reject the running pod " +
		strings.Join(causes, " and ") + ": undo that change to the node, or move the pod")
}
