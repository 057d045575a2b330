package lab

import (
	"context"
	"path/filepath"
	"strings"

	"stowage.dev/stowage/test/lab/wire"
)

// ControlPlane says how a control plane without a node differs from the plain one.
type ControlPlane struct {
	// APIServerFlags are added to the API server's own.
	APIServerFlags []string
	// Controllers names those to run, as the controller manager's --controllers does.
	Controllers []string
	// Scheduler runs the stock scheduler.
	Scheduler bool
	// Prebuilt is as in Profile.
	Prebuilt bool
}

// controlPlane names files relative to the lab's folder. Without a guest it has only
// the controllers that are asked for, so that none writes during a benchmark.
func controlPlane(p programs, profile Profile, custom ControlPlane) []wire.Process {
	kube := func(name string, args ...string) wire.Process {
		argv := append([]string{filepath.Join(p.Kubernetes, name)}, args...)
		// Gang scheduling is off by default, and the prebuilt Kubernetes lacks it.
		if profile.hasGuest() && !profile.Prebuilt {
			argv = append(argv, "--feature-gates=GenericWorkload=true")
			if name == "kube-apiserver" {
				argv = append(argv, "--runtime-config=scheduling.k8s.io/v1beta1=true")
			}
		}
		// Before 1.35 volume counts cannot change by default.
		if profile.Prebuilt && !profile.Oldest && name == "kube-apiserver" {
			argv = append(argv, "--feature-gates=MutableCSINodeAllocatableCount=true")
		}
		if name == "kube-apiserver" {
			argv = append(argv, custom.APIServerFlags...)
		}
		return wire.Process{Name: name, Argv: argv}
	}
	processes := []wire.Process{
		{Name: "etcd", Argv: []string{
			p.Debian.Etcd(), "--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn",
			"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379",
			"--listen-peer-urls=http://127.0.0.1:2380",
		}},
		kube("kube-apiserver",
			"--etcd-servers=http://127.0.0.1:2379", "--secure-port=443", "--advertise-address="+serviceIP,
			"--service-cluster-ip-range=10.96.0.0/24", "--endpoint-reconciler-type=none",
			"--tls-cert-file=admin.crt", "--tls-private-key-file=admin.key", "--client-ca-file=ca.crt",
			"--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
			"--kubelet-certificate-authority=ca.crt", "--kubelet-preferred-address-types=InternalIP", "--kubelet-timeout=30s",
			"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=admin.key",
			"--service-account-signing-key-file=admin.key",
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged"),
	}
	controllers := func(names ...string) wire.Process {
		return kube("kube-controller-manager", "--controllers="+strings.Join(names, ","),
			"--kubeconfig=inside.kubeconfig", "--leader-elect=false", "--secure-port=0", "--root-ca-file=ca.crt",
			"--service-account-private-key-file=admin.key", "--kube-api-qps=200", "--kube-api-burst=400",
			"--flex-volume-plugin-dir=flexvolume",
			// A guest that reboots or stalls must not lose its pods.
			"--node-monitor-grace-period=10m")
	}
	if profile.hasGuest() {
		custom.Controllers, custom.Scheduler = []string{"*"}, true
	}
	if len(custom.Controllers) > 0 {
		processes = append(processes, controllers(custom.Controllers...))
	}
	if custom.Scheduler {
		processes = append(processes, kube("kube-scheduler", "--kubeconfig=inside.kubeconfig", "--leader-elect=false", "--secure-port=0"))
	}
	return processes
}

// StopAPIServer begins an outage of the API server, which lasts until StartAPIServer.
func (l *Lab) StopAPIServer(ctx context.Context) error {
	return l.control(ctx, "/suspend/kube-apiserver")
}

// StartAPIServer ends an outage, and waits until the API server is ready.
func (l *Lab) StartAPIServer(ctx context.Context) error {
	if err := l.control(ctx, "/resume/kube-apiserver"); err != nil {
		return err
	}
	return l.waitAPIServer(ctx)
}

func (l *Lab) waitAPIServer(ctx context.Context) error {
	return Wait(ctx, "the API server", func(ctx context.Context) error {
		return l.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}
