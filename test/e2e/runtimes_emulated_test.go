package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

func TestRuntimesOnArm(t *testing.T) {
	onlyInFull(t)
	must := func(text string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	store, err := parts.Open()
	must("", err)
	emulator, machine, dir := must(store.ArmEmulator(t.Context())), must(store.ArmMachine(t.Context())), t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "./cmd/stowage")
	build.Dir, build.Env = "../..", append(os.Environ(), "GOARCH=arm64")
	must(parts.Output(build))
	stowage := func(args ...string) string {
		return must(parts.Output(exec.CommandContext(t.Context(), emulator, append([]string{dir + "/stowage", "--root", machine}, args...)...)))
	}

	// hwloc finds two packages, each with two NUMA nodes of 32 cores that share a cache.
	if got := stowage("topology"); !strings.HasPrefix(got, "128 CPUs, 128 cores, 4 caches, 4 NUMA nodes, 2 sockets") {
		t.Errorf("topology:\n%s", got)
	}
	pod := lab.Pod("wide", lab.Container("c", lab.Guaranteed("32", "1Gi")))
	pod.Kind, pod.APIVersion = "Pod", "v1"
	manifest, err := json.Marshal(pod)
	must("", errors.Join(err, os.WriteFile(dir+"/pod.json", manifest, 0o600), os.WriteFile(dir+"/config.yaml", []byte(strict+"topologyManagerPolicy: single-numa-node\n"), 0o600)))
	if got := stowage("plan", "--config", dir+"/config.yaml", "-f", dir+"/pod.json"); !strings.Contains(got, "32-63  32 CPUs") {
		t.Errorf("plan:\n%s", got)
	}
}
