package guard

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/containerd/nri/pkg/api"

	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/workload"
)

func TestWhomTheGuardHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Guard{Root: t.TempDir(), StateDir: t.TempDir(), RunDir: t.TempDir()}
		state, _ := json.Marshal(State{Version: Version, Grants: Grants{CPUs: true}, Critical: []string{"kube-system"}, Timeout: time.Minute})
		file := filepath.Join(g.StateDir, StateFile)
		if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o755), os.WriteFile(file, state, 0o600)); err != nil {
			t.Fatal(err)
		}
		expect := func(what string, held bool, change func(*api.PodSandbox)) {
			t.Helper()
			pod := &api.PodSandbox{
				Uid: "u", Namespace: "shop", Linux: &api.LinuxPodSandbox{CgroupParent: "kubepods-podu.slice"}, Annotations: map[string]string{"kubernetes.io/config.source": "api"},
			}
			if change != nil {
				change(pod)
			}
			c := &api.Container{Name: "c", Linux: &api.LinuxContainer{Resources: &api.LinuxResources{Cpu: &api.LinuxCPU{Shares: api.UInt64(2048)}}}}
			if _, _, err := g.CreateContainer(t.Context(), pod, c); (err != nil) != held {
				t.Errorf("%s: got %v", what, err)
			}
		}
		expect("a pinned pod", true, nil)
		expect("a Burstable one", false, func(p *api.PodSandbox) { p.Linux.CgroupParent = "kubepods-burstable-podu.slice" })
		expect("a static one", false, func(p *api.PodSandbox) { p.Annotations["kubernetes.io/config.source"] = "file" })
		expect("a critical one", false, func(p *api.PodSandbox) { p.Namespace = "kube-system" })
		expect("one that declines", false, func(p *api.PodSandbox) { p.Annotations[workload.ExclusiveCPUsAnnotation] = "false" })
		time.Sleep(time.Minute)
		expect("after the timeout", false, nil)

		agent, err := host.Hold(filepath.Join(g.RunDir, AgentPresence))
		expect("beside an agent", false, nil)
		if err := errors.Join(err, agent.Close()); err != nil {
			t.Fatal(err)
		}
		expect("when that has gone", true, nil)
		_ = os.Remove(file)
		expect("after a release", false, nil)
	})
}
