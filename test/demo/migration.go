package main

import (
	"cmp"
	"context"

	"stowage.dev/stowage/test/lab"
)

const (
	kubeletFile    = "/var/lib/kubelet/config.yaml"
	restartKubelet = "systemctl stop kubelet; rm -f /var/lib/kubelet/cpu_manager_state; systemctl start kubelet"
)

func migration(ctx context.Context, l *lab.Lab) error {
	say("Many nodes already run the kubelet's own static policy. This one is switched to it, and gets a pinned pod.")
	if err := l.Sweep(ctx); err != nil {
		return err
	}
	if _, err := l.Run(ctx, "cp -p "+kubeletFile+" /root/demo-kubelet; printf 'cpuManagerPolicy: static\\nreservedSystemCPUs: 0-1\\n' >>"+kubeletFile+"; "+restartKubelet); err != nil {
		return err
	}
	pod := lab.Pod("database", lab.Container("main", lab.Guaranteed("2", "64Mi")))
	for _, step := range []func() error{
		func() error {
			return showKubectl(ctx, l, "KubeletPinsCPUs", "get", "node", lab.NodeName, "-o", `jsonpath={.status.conditions[?(@.type=="StowageReady")].reason}`)
		},
		func() error { return cmp.Or(l.Create(ctx, pod), l.WaitRunning(ctx, pod), showKernel(ctx, l)) },
		func() error { return showStowage(ctx, l, "migrate --dry-run", "Keeps") },
		func() error { return showStowage(ctx, l, "migrate", "taken over") },
		func() error {
			say("There was no drain: the pod has the same process and the same CPUs.")
			return showKernel(ctx, l)
		},
		func() error { return showStowage(ctx, l, "migrate --back", "policies back") },
		func() error { return l.Delete(ctx, pod) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if _, err := l.Run(ctx, "mv /root/demo-kubelet "+kubeletFile+"; "+restartKubelet); err != nil {
		return err
	}
	return setStage(ctx, l)
}
