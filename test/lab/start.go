package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/test/lab/parts"
	"stowage.dev/stowage/test/lab/wire"
)

func (l *Lab) start(ctx context.Context, opts Options) error {
	programs, err := prepare(ctx, l.Store, opts.Profile)
	if err != nil {
		return err
	}
	l.state = state{Profile: opts.Profile, Programs: programs}
	if err := errors.Join(os.RemoveAll(l.dir), os.MkdirAll(l.path("logs"), 0o700)); err != nil {
		return err
	}
	began := time.Now()
	if err := l.launch(ctx, opts.Keep); err != nil {
		return errors.Join(err, l.stop(context.WithoutCancel(ctx)))
	}
	if err := l.waitReady(ctx); err != nil {
		ctx := context.WithoutCancel(ctx)
		logs, saveErr := l.SaveLogs(ctx, "start")
		return errors.Join(fmt.Errorf("%w; logs are in %s", err, logs), saveErr, l.stop(ctx))
	}
	parts.Progress("ready after %s", time.Since(began).Round(time.Second))
	return l.writeJSON(stateFile, l.state)
}

// launch writes the lab's files and starts labd.
func (l *Lab) launch(ctx context.Context, keep bool) error {
	api, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer api.Close()
	hostFiles, guestFiles, err := credentials("https://" + api.Addr().String())
	if err != nil {
		return err
	}
	for name, data := range hostFiles {
		if err := os.WriteFile(l.path(name), data, 0o600); err != nil {
			return err
		}
	}
	spec := wire.Spec{
		Addresses: []string{serviceIP, nodeIP},
		API:       serviceIP + ":443",
		Registry:  loopback(Registry),
		Forwards:  forwards(),
		Processes: controlPlane(l.state.Programs, l.Profile(), l.custom),
		Owned:     !keep,
	}
	if l.Profile().hasGuest() {
		kvm := kvmWorks()
		parts.Progress("booting a node with %d NUMA nodes (KVM: %t)", l.Profile().NUMANodes, kvm)
		if err := l.writeDisk(ctx, guestFiles); err != nil {
			return err
		}
		spec.Processes = append(spec.Processes, qemu(l.state.Programs, l.Profile(), kvm))
	}
	if err := l.writeJSON(wire.SpecFile, spec); err != nil {
		return err
	}
	return l.startLabd(api, spec.Owned)
}

func (l *Lab) writeDisk(ctx context.Context, files map[string][]byte) error {
	for _, host := range []string{Registry, TestRegistry, OtherRegistry} {
		// containerd 1.6 ignores a file without a host table.
		files["/etc/containerd/certs.d/"+host+"/hosts.toml"] = fmt.Appendf(nil, "server = %q\n[host]\n", "http://"+host)
	}
	p := l.state.Programs
	disk := parts.Disk{Debian: p.Debian, Files: files, Programs: []string{p.Labguest}}
	if l.Profile().Old {
		disk.Layers, disk.Programs = []string{"old"}, append(disk.Programs, filepath.Join(p.OldKubelet, "kubelet"))
		return disk.Write(ctx, l.path(diskFile))
	}
	containerd, err := filepath.Glob(filepath.Join(p.Containerd, "c*"))
	if err != nil {
		return err
	}
	disk.Programs = slices.Concat(disk.Programs, containerd, []string{filepath.Join(p.Kubernetes, "kubelet"), filepath.Join(p.Runc, "runc")})
	if l.Profile().Containerd != "" {
		disk.Layers = append(disk.Layers, "older-containerd")
	}
	if l.Profile().Oldest {
		disk.Layers = append(disk.Layers, "oldest-kubernetes")
	}
	return disk.Write(ctx, l.path(diskFile))
}

func (l *Lab) startLabd(api *net.TCPListener, owned bool) error {
	listener, err := api.File()
	if err != nil {
		return err
	}
	defer listener.Close()
	log, err := os.Create(l.path("logs/labd.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(l.state.Programs.Labd)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = l.dir, log, log, []*os.File{listener}
	// No proxy setting of the host applies inside the namespace.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
	cmd.SysProcAttr = parts.AsRoot(&syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWNET})
	if owned {
		if l.leash, err = cmd.StdinPipe(); err != nil {
			return err
		}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the lab needs root or unprivileged user namespaces, for a network namespace: %w", err)
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

func (l *Lab) waitReady(ctx context.Context) error {
	if err := l.connect(); err != nil {
		return err
	}
	if err := l.waitAPIServer(ctx); err != nil || !l.Profile().hasGuest() {
		return err
	}
	if err := l.pushBaseImages(ctx); err != nil {
		return err
	}
	if err := l.WaitNode(ctx); err != nil {
		return err
	}
	return Wait(ctx, "the default ServiceAccount", func(ctx context.Context) error {
		_, err := l.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (l *Lab) running(ctx context.Context) bool {
	conn, err := l.dial(ctx, wire.ControlSocket)
	return err == nil && conn.Close() == nil
}

// stop ends labd, which outlives its children, and removes the lab's folder.
func (l *Lab) stop(ctx context.Context) error {
	err := Wait(ctx, "the lab to stop", func(ctx context.Context) error {
		if !l.running(ctx) {
			return nil
		}
		return errors.Join(errors.New("labd still answers"), l.control(ctx, "/stop"))
	})
	if err != nil {
		return err
	}
	return os.RemoveAll(l.dir)
}

func (l *Lab) control(ctx context.Context, path string) error {
	_, err := l.request(ctx, wire.ControlSocket, http.MethodPost, path, nil)
	return err
}

func (l *Lab) writeJSON(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(l.path(name), data, 0o600)
}
