package e2e

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/lab"
)

// TestSafetyEviction has two Pending pods wait for 3 CPUs on one NUMA node.
func TestSafetyEviction(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(pinned + strictOption + "topologyManagerPolicy: single-numa-node\nplacementTimeout: 10s"))
	n.fillNUMANodes()
	// An owner that makes no successor.
	owners := n.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	owner, err := owners.Create(n.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	n.must(err)
	n.cleanup(func(ctx context.Context) error { return owners.Delete(ctx, owner.Name, metav1.DeleteOptions{}) })
	owned := func(name string) *corev1.Pod {
		pod := lab.Pod(name, lab.Container("c", lab.Guaranteed("3", "32Mi")))
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID, Controller: new(true)}}
		return pod
	}

	// A pod is placed whole at its first container, so this one declines its grant until that has started.
	begun := owned("begun")
	begun.Annotations = map[string]string{workload.ExclusiveCPUsAnnotation: "false"}
	begun.Spec.InitContainers = []corev1.Container{lab.Container("init", lab.Guaranteed("500m", "32Mi"), "until [ -e /dev/shm/go ]; do sleep 1; done")}
	n.create(begun)
	n.eventually("the init container to run", func() error {
		err := n.Refresh(n.ctx, begun)
		statuses := begun.Status.InitContainerStatuses
		return errors.Join(err, unless(len(statuses) == 1 && statuses[0].State.Running != nil, "its status is %v", statuses))
	})
	n.kubectl("annotate", "pod", begun.Name, workload.ExclusiveCPUsAnnotation+"-")
	n.sh("touch /proc/%d/root/dev/shm/go", n.process(begun.Name, "init").PID)
	n.waitRefused(begun, "needs 3 CPUs")

	fresh := owned("fresh")
	n.create(fresh)
	n.eventually("the pod that never ran to be evicted", func() error {
		err := n.Refresh(n.ctx, fresh)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, n.Nudge(n.ctx, begun), n.Nudge(n.ctx, fresh), errors.New("it is there"))
	})
	// It has waited longer, and so would have gone first.
	if n.must(n.Refresh(n.ctx, begun)); begun.DeletionTimestamp != nil || begun.Status.Phase != corev1.PodPending {
		t.Errorf("the pod whose init container ran is %s, with the deletion time %v", begun.Status.Phase, begun.DeletionTimestamp)
	}
}
