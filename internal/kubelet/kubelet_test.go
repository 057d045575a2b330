package kubelet

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// hostTree writes files to a real folder. Contents that start with "->" make a link.
func hostTree(t *testing.T, files map[string]string) fs.FS {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(name), 0o700)
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, name))
		} else {
			err = errors.Join(err, os.WriteFile(name, []byte(text), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return os.DirFS(dir)
}

func commandLine(line string) string { return strings.ReplaceAll(line, " ", "\x00") + "\x00" }

func TestRunningLayersFileDropInsAndFlags(t *testing.T) {
	k, err := Running(hostTree(t, map[string]string{
		"proc/7/cmdline": commandLine("/usr/bin/kubelet --config k.yaml --fail-swap-on --config-dir=/etc/k/d -v 2 --root_dir=/data" +
			" --kube-reserved=cpu=1 --kube-reserved memory=1Gi --feature-gates=B=false --registry-qps=0 --eviction-hard=memory.available<1Gi" +
			" --minimum-image-ttl-duration=1h --reserved-memory=0:memory=1Gi,hugepages-2Mi=4Mi;1:memory=2Gi"),
		"proc/7/cwd":         "->/etc/k",
		"proc/7/root":        "->../../host",
		"host/etc/k/k.yaml":  "->/store/current/k.yaml",
		"host/store/current": "->../../../store/1",
		"host/store/1/k.yaml": "cgroupRoot: /pods\ncpuManagerPolicy: static\nkubeReserved: {pid: '9'}\nregistryPullQPS: 7\n" +
			"featureGates: {A: true, B: true}\nsystemReserved: {cpu: '1', memory: 1Gi}\nimageGCLowThresholdPercent: 10\nreservedSystemCpus: '0'",
		"host/etc/k/d/10.conf":     "systemReserved: {cpu: 2000m}\nimageServiceEndpoint: unix:///a\nimageGCLowThresholdPercent: null",
		"host/etc/k/d/20/a.conf":   "->/store/a",
		"host/store/a":             "imageServiceEndpoint: unix:///b\nmaxParallelImagePulls: 1",
		"host/etc/k/d/30.conf.bak": "imageServiceEndpoint: unix:///c",
	}))
	if err != nil {
		t.Fatal(err)
	}
	if k.PID != 7 || k.ConfigFile != "/etc/k/k.yaml" || k.ConfigDir != "/etc/k/d" || k.RootDir != "/data" || k.Flags.Value("fail-swap-on") != "true" {
		t.Errorf("got %+v", k)
	}
	want := Defaults()
	want.CgroupRoot, want.CPUManagerPolicy, want.ImageServiceEndpoint = "/pods", "static", "unix:///b"
	want.RegistryPullQPS, want.MaxParallelImagePulls, want.ImageMinimumGCAge = 0, 1, Duration{time.Hour}
	want.KubeReserved = map[string]string{"cpu": "1", "memory": "1Gi"}
	want.SystemReserved = map[string]string{"cpu": "2000m", "memory": "1Gi"}
	want.EvictionHard = map[string]string{"memory.available": "1Gi"}
	want.FeatureGates = map[string]bool{"A": true, "B": false}
	want.ReservedMemory = []MemoryReservation{
		{0, map[string]Quantity{"memory": "1Gi", "hugepages-2Mi": "4Mi"}}, {1, map[string]Quantity{"memory": "2Gi"}},
	}
	if !reflect.DeepEqual(k.Config, want) {
		t.Errorf("got  %+v\nwant %+v", k.Config, want)
	}
}

func TestRunningPassesOverLookalikes(t *testing.T) {
	files := map[string]string{
		"proc/2/cmdline": commandLine("journalctl -u kubelet"),
		"proc/3/cmdline": commandLine("kubelet --version"),
		"proc/4/cmdline": commandLine("kubelet"), "proc/4/cgroup": "0::/kubepods.slice/pod1/c\n",
		"proc/5/cmdline": commandLine("kubelet"), "proc/5/status": "NSpid:\t5\t1\n",
		"proc/6/cmdline": commandLine("kubelet"), "proc/6/status": "Uid:\t1000\t1000\n",
		"proc/7/cmdline": "", "proc/7/comm": "kubelet\n",
	}
	if k, err := Running(hostTree(t, files)); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %+v, %v; want ErrNotFound", k, err)
	}
	files["proc/8/cmdline"], files["proc/8/status"] = commandLine("kubelet"), "PPid:\t2\n"
	files["proc/90/cmdline"], files["proc/90/status"] = commandLine("kubelet"), "PPid:\t1\nUid:\t0\t0\nNSpid:\t90\n"
	if k, err := Running(hostTree(t, files)); err != nil || k.PID != 90 {
		t.Errorf("got %+v, %v; want the child of init", k, err)
	}
}

func TestFindFallsBackOnKubeadmsFiles(t *testing.T) {
	if _, err := Find(hostTree(t, nil)); !errors.Is(err, ErrNotFound) {
		t.Errorf("an empty tree gives %v", err)
	}
	k, err := Find(hostTree(t, map[string]string{
		"var/lib/kubelet/config.yaml":       "maxParallelImagePulls: 4\nimageMinimumGCAge: 0s\nreservedSystemCPUs: '0'",
		"var/lib/kubelet/kubeadm-flags.env": "KUBELET_KUBEADM_ARGS=\"--reserved-cpus=2-3\"\n",
		"var/lib/kubelet/cpu_manager_state": `{"policyName":"none","defaultCpuSet":"","checksum":1}`,
	}))
	if err != nil {
		t.Fatal(err)
	}
	if c := k.Config; k.PID != 0 || c.SerializeImagePulls || c.ImageMinimumGCAge.Duration != 2*time.Minute || c.ReservedSystemCPUs != "2-3" {
		t.Errorf("got %+v", k)
	}
	if state, err := k.CPUState(); err != nil || state.Policy != "none" {
		t.Errorf("got %+v, %v", state, err)
	}
}

func TestUnreadableConfigurationIsNamed(t *testing.T) {
	for _, tc := range []struct{ flags, file, want string }{
		{"--config=/absent", "", "/absent: no such file"},
		{"--config=/k", "", "/k: not a KubeletConfiguration"},
		{"--config=/k", "registryBurst: many", "/k: "},
		{"--config=/k", "->/k", "/k: too many levels"},
		{"--config=/k", "->/", "/k: not a regular file"},
		{"--registry-qps=x", "", "--registry-qps"},
	} {
		_, err := Running(hostTree(t, map[string]string{"proc/7/cmdline": commandLine("kubelet " + tc.flags), "proc/7/root/k": tc.file}))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}
