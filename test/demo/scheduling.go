package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/test/lab"
)

func scheduling(ctx context.Context, l *lab.Lab) error {
	say("The kubelet offers 16 CPUs, and pods can use 14. The chart's placeholder pod tells the scheduler.")
	if err := l.Install(ctx, strict, "placeholder.enabled=true"); err != nil {
		return err
	}
	err := showKubectl(ctx, l, "1999m", "get", "pods", "-n", lab.Namespace, "-l", "app.kubernetes.io/name=stowage-placeholder",
		"-o", "custom-columns=POD:.metadata.name,CPU:.spec.containers[0].resources.requests.cpu")
	if err != nil {
		return err
	}
	say("A pod asks for 5 exclusive CPUs. There are 12 free, but no 5 on one NUMA node, so the stock scheduler does not bind it.")
	pod := lab.Pod("pinned", lab.Container("main", lab.Guaranteed("5", "64Mi")))
	pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Limits["stowage.dev/exclusive-cpus"] = "", resource.MustParse("5")
	if err := l.Create(ctx, pod); err != nil {
		return err
	}
	return errors.Join(showKubectl(ctx, l, "Insufficient", "get", "pod", pod.Name, "-o", "jsonpath={.status.conditions[0].message}"), l.Delete(ctx, pod))
}
