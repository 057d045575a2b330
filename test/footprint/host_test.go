package footprint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/numa"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// kubeadmsKubelet reserves nothing, so the placeholder has CPUs to withhold.
const kubeadmsKubelet = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
authorization: {mode: Webhook}
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
healthzBindAddress: 127.0.0.1
healthzPort: 10248
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
`

// host is the root folder of a node. Its programs see nothing of this machine's kernel files.
type host struct {
	b    *testing.B
	root string
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func newHost(b *testing.B, machine *numa.Machine, members []*member) host {
	root, err := os.MkdirTemp("", "footprint") // short enough for a socket's path
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(root)) })
	h := host{b, root}
	must(b, os.Rename(filepath.Join(numatest.Dir(b, numatest.Sysfs(machine)), "sys"), h.path("sys")))
	kubelet := strconv.Itoa(os.Getpid()) // the agent waits for that process to end
	h.write("proc/"+kubelet+"/cmdline", "kubelet\x00--config=/etc/kubelet.yaml\x00")
	h.write("proc/1/comm", "init")
	h.write("run/stowage/.keep", "")
	h.write("var/lib/kubelet/device-plugins/.keep", "")
	h.write("etc/kubelet.yaml", kubeadmsKubelet+"imageServiceEndpoint: unix:///run/stowage/gate.sock\nserializeImagePulls: false\nregistryPullQPS: 0\n")
	for _, pid := range []string{"1", kubelet} {
		must(b, os.Symlink("../..", h.path("proc/"+pid+"/root")))
	}
	h.writeCgroups(machine.Online.Difference(cpuset.Range(0, 1)), members)

	store, err := parts.Open()
	must(b, err)
	built, err := store.Build(b.Context(), "cmd/stowage")
	must(b, err)
	binary, err := os.ReadFile(built)
	must(b, err)
	must(b, os.WriteFile(h.path("stowage"), binary, 0o700))
	h.uncache("stowage")
	return h
}

// uncache makes a file as it is after a boot. One that was just written is cached in
// large pieces, which a kernel may count as resident however little of them is used.
func (h host) uncache(name string) {
	file, err := os.Open(h.path(name))
	must(h.b, err)
	must(h.b, errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
}

func (h host) path(name string) string { return filepath.Join(h.root, name) }

func (h host) write(name, text string) {
	must(h.b, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	must(h.b, os.WriteFile(h.path(name), []byte(text), 0o600))
}

// writeCgroups gives every file the value that it has on a settled node.
func (h host) writeCgroups(fence cpuset.Set, members []*member) {
	const mount = "sys/fs/cgroup"
	pool := fence
	for _, m := range members {
		pool = pool.Difference(m.cpus)
	}
	cpus := func(dir string, own, effective cpuset.Set) {
		h.write(mount+dir+"/cpuset.cpus", own.String())
		h.write(mount+dir+"/cpuset.cpus.effective", effective.String())
	}
	h.write(mount+"/cgroup.controllers", "cpuset cpu memory")
	cpus("/kubepods", fence, fence)
	cpus("/kubepods/burstable", pool, pool)
	cpus("/kubepods/besteffort", pool, pool)
	for _, m := range members {
		pod, leaf, quota := m.cgroup(), m.cgroup()+"/"+m.container, fmt.Sprint(m.limitCPU*100)
		if m.cpus.IsEmpty() {
			cpus(leaf, cpuset.Set{}, pool)
		} else {
			quota = "max"
			cpus(pod, pool.Union(m.cpus), pool.Union(m.cpus))
			cpus(pod+"/"+m.sandbox, pool, pool)
			cpus(leaf, m.cpus, m.cpus)
		}
		for _, dir := range []string{pod, leaf} {
			h.write(mount+dir+"/cpu.max", quota+" 100000")
			h.write(mount+dir+"/cpu.weight", fmt.Sprint(cgroups.ConvertCPUSharesToCgroupV2Value(uint64(m.shares()))))
			h.write(mount+dir+"/memory.max", fmt.Sprint(m.mb<<20))
			h.write(mount+dir+"/cgroup.events", "populated 1\nfrozen 0")
		}
	}
}

// start runs stowage with the root folder as its root, until the benchmark ends.
func (h host) start(args string) process {
	log, err := os.CreateTemp(h.root, "log")
	must(h.b, err)
	cmd := exec.CommandContext(context.WithoutCancel(h.b.Context()), "/stowage", strings.Fields(args)...)
	cmd.Stderr, cmd.Dir, cmd.Env = log, "/", []string{"POD_NAMESPACE=" + lab.Namespace}
	cmd.SysProcAttr = parts.AsRoot(&syscall.SysProcAttr{Chroot: h.root, Pdeathsig: syscall.SIGKILL})
	must(h.b, cmd.Start())
	h.b.Cleanup(func() {
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); h.b.Failed() {
			h.b.Logf("the end of the log of %q:\n%s", args, text[max(len(text)-3000, 0):])
		}
	})
	return process{h.b, cmd.Process.Pid}
}
