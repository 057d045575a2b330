package scheduling

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/kube"
)

// patchStatus writes at once, whereas the status duty waits to gather changes.
func patchStatus(ctx context.Context, node *kube.NodeWatcher, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := node.Patch(ctx, patch, metav1.PatchOptions{FieldManager: "stowage"}, "status")
	return err
}
