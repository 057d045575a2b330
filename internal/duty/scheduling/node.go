package scheduling

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/kube"
)

// ownNode shows the Node with the duty's writes, which the watch brings only later.
// They do not share the status duty's, which wait to gather changes.
type ownNode struct {
	watcher *kube.NodeWatcher
	answer  *corev1.Node
}

func (n *ownNode) get() (*corev1.Node, bool) {
	node, seen := n.watcher.Get()
	if n.answer != nil && kube.Behind(node, n.answer) {
		node = n.answer
	}
	return node, seen
}

func (n *ownNode) patchStatus(ctx context.Context, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	answer, err := n.watcher.Patch(ctx, patch, metav1.PatchOptions{FieldManager: "stowage"}, "status")
	if err == nil {
		n.answer = answer
	}
	return err
}
