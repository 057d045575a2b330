package main

import (
	"path/filepath"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/numatest"
)

// topologyRoot is a machine of four CPUs, with a kubelet of the given settings and a stowage.yaml that reserves CPU 3.
func topologyRoot(t *testing.T, kubelet string) string {
	t.Helper()
	const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	files := numatest.Sysfs(numatest.Spec{Sockets: 2, Threads: 2, NodeMemoryBytes: 1024}.Machine())
	files["stowage.yaml"] = numatest.File(header + `reservedSystemCPUs: "3"`)
	files["absent-cpu.yaml"] = numatest.File(header + `reservedSystemCPUs: "9"`)
	if kubelet != "" {
		files["var/lib/kubelet/config.yaml"] = numatest.File(header + kubelet)
	}
	return numatest.Dir(t, files)
}

func TestTopologyJSON(t *testing.T) {
	stdout, stderr, code := runOnMachine(t, topologyRoot(t, ""), "topology", "-o", "json")
	const want = `{"reserved":"","reservedFrom":"none","cpus":"0-3","offline":"","isolated":"","nodes":[` +
		`{"id":0,"cpus":"0,2","memoryBytes":1024,"distances":{"0":10,"1":32}},{"id":1,"cpus":"1,3","memoryBytes":1024,"distances":{"0":32,"1":10}}],` +
		`"sockets":[{"cpus":"0,2"},{"cpus":"1,3"}],"caches":[{"cpus":"0,2"},{"cpus":"1,3"}],"cores":[{"cpus":"0,2"},{"cpus":"1,3"}],"devices":[]}`
	if got := strings.Join(strings.Fields(stdout), ""); got != want || stderr != "" || code != 0 {
		t.Errorf("exit %d, %q and\n%s\nwant\n%s", code, stderr, got, want)
	}
}

func TestTopologyShowsReservedCPUs(t *testing.T) {
	for name, c := range map[string]struct {
		kubelet, file, format string
		stdout, stderr        string
		code                  int
	}{
		"the kubelet's list":     {`reservedSystemCPUs: "1"`, "", "text", "R  reserved (from the kubelet)  1\n", "", 0},
		"the kubelet's quantity": {`kubeReserved: {cpu: 1500m}`, "", "json", `"reserved": "0,2"`, "", 0},
		"the file first":         {`reservedSystemCPUs: "1"`, "stowage.yaml", "svg", "CPU 3: reserved (from the file)", "", 0},
		"a kubelet's absent CPU": {`reservedSystemCPUs: "1,9"`, "", "text", "1R", "9 are not online", 0},
		"an impossible kubelet":  {`kubeReserved: {cpu: "64"}`, "", "text", "32 to node 1", "not shown", 0},
		"a file's absent CPU":    {"", "absent-cpu.yaml", "text", "", "has no CPU 9", 1},
	} {
		root := topologyRoot(t, c.kubelet)
		args := []string{"topology", "-o", c.format}
		if c.file != "" {
			args = append(args, "--config", filepath.Join(root, c.file))
		}
		stdout, stderr, code := runOnMachine(t, root, args...)
		if code != c.code || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%s: exit %d\n%s\n%s", name, code, stdout, stderr)
		}
	}
}

func TestTopologyNeedsAMachine(t *testing.T) {
	if stdout, stderr, code := runOnMachine(t, t.TempDir(), "topology"); code != 1 || stdout != "" || !strings.Contains(stderr, "give a root") {
		t.Errorf("exit %d\n%s\n%s", code, stdout, stderr)
	}
}
