package migration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// haltLease exists from the first failure until an operator deletes it.
const haltLease = "stowage-migration-halted"

var errHalted = errors.New("migrations are halted")

// Turns lets a few nodes of the cluster migrate at a time. A node holds a Lease for its turn, which
// never expires: one that does not finish is as good a reason to wait as one that fails.
type Turns struct {
	// Leases are those of the agents' Namespace.
	Leases    dynamic.ResourceInterface
	Namespace string
	Node      func() (*corev1.Node, bool)
}

// NewTurns returns the turns of the agents in a namespace.
func NewTurns(api dynamic.Interface, namespace string, node func() (*corev1.Node, bool)) Turns {
	return Turns{api.Resource(schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}).Namespace(namespace), namespace, node}
}

const leaseLabel = "stowage.dev/migration"

// list returns the holder of each Lease, by its name, and the cause of a halt.
func (t Turns) list(ctx context.Context) (holders map[string]string, cause string, err error) {
	list, err := t.Leases.List(ctx, metav1.ListOptions{LabelSelector: leaseLabel})
	if err != nil {
		return nil, "", fmt.Errorf("see which nodes migrate: %w", err)
	}
	holders = map[string]string{}
	for _, lease := range list.Items {
		holders[lease.GetName()], _, _ = unstructured.NestedString(lease.Object, "spec", "holderIdentity")
		cause = cmp.Or(cause, lease.GetAnnotations()[leaseLabel])
	}
	return holders, cause, nil
}

func (t Turns) create(ctx context.Context, name, cause string) error {
	node, _ := t.Node()
	lease := &unstructured.Unstructured{}
	lease.SetAPIVersion("coordination.k8s.io/v1")
	lease.SetKind("Lease")
	lease.SetName(name)
	lease.SetLabels(map[string]string{leaseLabel: "true"})
	if cause != "" {
		lease.SetAnnotations(map[string]string{leaseLabel: cause})
	} else { // so that a node which is deleted gives its turn up
		lease.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}})
	}
	if err := unstructured.SetNestedField(lease.Object, node.Name, "spec", "holderIdentity"); err != nil {
		return err
	}
	_, err := t.Leases.Create(ctx, lease, metav1.CreateOptions{})
	return err
}

// Begin returns nil once this node has one of most turns.
func (t Turns) Begin(ctx context.Context, most int) error {
	node, seen := t.Node()
	holders, cause, err := t.list(ctx)
	if failed, halted := holders[haltLease]; halted {
		return fmt.Errorf("%w, since on node %s %s; to go on, run `kubectl delete lease -n %s %s`", errHalted, failed, cause, t.Namespace, haltLease)
	}
	if err != nil || !seen || slices.Contains(slices.Collect(maps.Values(holders)), node.Name) {
		return cmp.Or(err, unlessSeen(seen))
	}
	for i := range most {
		if name := fmt.Sprint("stowage-migration-", i); holders[name] == "" {
			if err := t.create(ctx, name, ""); err == nil {
				return t.Begin(ctx, most) // which sees a halt that came meanwhile
			} else if !apierrors.IsAlreadyExists(err) {
				return fmt.Errorf("take a turn: %w", err)
			}
		}
	}
	return errors.New("other nodes are migrating")
}

// End gives up this node's turn, if it has one.
func (t Turns) End(ctx context.Context) error {
	node, seen := t.Node()
	holders, _, err := t.list(ctx)
	for name, holder := range holders {
		if seen && holder == node.Name && name != haltLease {
			err = errors.Join(err, t.Leases.Delete(ctx, name, metav1.DeleteOptions{}))
		}
	}
	return cmp.Or(err, unlessSeen(seen))
}

// Halt keeps every node from beginning.
func (t Turns) Halt(ctx context.Context, cause error) error {
	if err := t.create(ctx, haltLease, cause.Error()); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func unlessSeen(seen bool) error {
	if !seen {
		return errors.New("the agent has not seen its Node")
	}
	return nil
}
