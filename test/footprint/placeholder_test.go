package footprint

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"stowage.dev/stowage/internal/workload"
	"stowage.dev/stowage/test/lab"
)

// publishPlaceholder creates the pod as it is before the agent resizes it. The runtime
// does not have it, so it is Pending: the agent would replace one that claimed to run.
func publishPlaceholder(ctx context.Context, client kubernetes.Interface) error {
	pod := lab.Pod("placeholder", lab.Container("c", lab.Guaranteed("200m", "32Mi")))
	pod.Namespace, pod.Spec.ServiceAccountName, pod.Annotations[workload.PlaceholderAnnotation] = lab.Namespace, lab.Release, "true"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: lab.Release + "-placeholder", UID: "placeholder", Controller: new(true)}}
	pods := client.CoreV1().Pods(lab.Namespace)
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.StartTime = new(metav1.Now())
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func withholds(ctx context.Context, client kubernetes.Interface) error {
	pod, err := client.CoreV1().Pods(lab.Namespace).Get(ctx, "placeholder", metav1.GetOptions{})
	if err != nil {
		return err
	}
	if size := pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU]; size.MilliValue() != 1999 {
		return fmt.Errorf("the placeholder requests %s", &size)
	}
	return nil
}
