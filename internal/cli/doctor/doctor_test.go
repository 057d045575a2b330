package doctor

import (
	"fmt"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/cli/draw"
	"stowage.dev/stowage/internal/report"
)

// registering returns a ready agent whose registration with NRI came to that error, or to none.
func registering(failure string) *report.Status {
	return &report.Status{Ready: true, CPUs: report.CPUs{NRI: &report.Registration{Socket: chartNRISocket, Error: failure}}}
}

func TestExamine(t *testing.T) {
	const (
		static = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-1\n"
		strict = static + "cpuManagerPolicyOptions: {strict-cpu-reservation: true}\n"
		pools  = "nodePools: [{name: gpu, nodeSelector: gpu, config: {cpuManagerPolicy: static, reservedSystemCPUs: 0-3}}]"
		limits = "maxParallelImagePulls: 3"
	)
	const leaf = "sys/fs/cgroup/kubepods/burstable/podu/c1/tasks"
	for name, tc := range map[string]struct {
		change func(*node)
		// found has every check that is not ok, and then "no" if the report is not.
		found, says string
	}{
		"a fit node":       {func(*node) {}, "", "cgroup v2 with the cgroupfs driver"},
		"no API server":    {func(n *node) { n.version = "" }, "resize=unknown rbac=unknown", "give --kubeconfig"},
		"no runtime":       {func(n *node) { n.runtime = "" }, "runtime=failed no", "images   no               see runtime"},
		"an unwanted duty": {func(n *node) { n.runtime, n.config = "", "mode: enforce" }, "runtime=failed", "see runtime; switched off"},
		"a bad file":       {func(n *node) { n.config = "reservedSytemCPUs: 1" }, "configuration=failed no", "write reservedSystemCPUs"},
		"an absent CPU":    {func(n *node) { n.config = "reservedSystemCPUs: 9" }, "configuration=failed no", "has no CPU 9"},
		"a pool by label":  {func(n *node) { n.config, n.labels = pools, `{"gpu": ""}` }, "allocatable=warning", "CPUs 0-3 reserved only 4 can be granted"},
		"an unknown pool":  {func(n *node) { n.config, n.version = pools, "" }, "configuration=unknown resize=unknown rbac=unknown", "give --node-pool"},

		"NRI off":           {func(n *node) { n.put("proc/1/net/unix", "") }, "nri=warning", "set disable = false"},
		"containerd 1.6":    {func(n *node) { n.put("proc/1/net/unix", ""); n.runtime = "1.6.20" }, "nri=warning", "upgrade to containerd 2.0"},
		"NRI elsewhere":     {func(n *node) { n.put("proc/1/net/unix", strings.Replace(nriListens, "run/", "x/", 1)) }, "nri=warning", "host.nriSocket=/var/x/nri/nri.sock"},
		"another plugin":    {func(n *node) { n.put("proc/1/net/unix", nriListens+nriAccepted) }, "nri-plugins=warning", "mounted by ns/injector"},
		"a built-in plugin": {func(n *node) { n.put("opt/nri/plugins/10-x\x1b", "") }, "nri-plugins=warning", `/opt/nri/plugins/10-x\x1b`},
		"a rival":           {func(n *node) { n.put("proc/77/comm", "nri-resource-po") }, "nri-plugins=failed no", "nri-resource-policy runs here"},

		"no cpuset":                       {func(n *node) { n.put("sys/fs/cgroup/cgroup.controllers", "cpu") }, "cgroups=failed no", "no cpuset controller"},
		"no kubepods":                     {func(n *node) { delete(n.files, leaf) }, "cgroups=failed no", "neither /sys/fs/cgroup/kubepods.slice"},
		"a container that has just ended": {func(n *node) { delete(n.files, leaf); n.put("sys/fs/cgroup/kubepods/podu/tasks", "") }, "", "cgroupfs driver"},
		"unlike drivers": {func(n *node) {
			delete(n.files, leaf)
			n.put("sys/fs/cgroup/kubepods/podu/tasks", "")
			n.put("proc/77/cgroup", "0::/system.slice/podu:cri-containerd:c1")
		}, "cgroups=failed no", "one is in 0::/system.slice/podu:cri-containerd:c1"},
		"cgroup v1": {func(n *node) {
			delete(n.files, leaf)
			delete(n.files, "sys/fs/cgroup/cgroup.controllers")
			n.put("sys/fs/cgroup/cpuset/kubepods/podu/c1/tasks", "")
		}, "resize=warning", "cgroup v1 with the cgroupfs driver"},
		"no D-Bus": {func(n *node) {
			delete(n.files, leaf)
			n.put("sys/fs/cgroup/kubepods.slice/kubepods-podu.slice/cri-containerd-c1.scope/tasks", "")
		}, "cgroups=warning", "systemd driver, but systemd cannot be told"},

		"a static kubelet":  {func(n *node) { n.kubelet = static }, "kubelet-policy=warning", "delete /var/lib/kubelet/cpu_manager_state"},
		"an old kubelet":    {func(n *node) { n.version = "v1.32.1-eks" }, "resize=failed volume-counts=warning no", "InPlacePodVerticalScaling"},
		"too much offered":  {func(n *node) { n.config, n.allocatable = strict, "6500m" }, "allocatable=warning", `set reservedSystemCPUs: "0-1" in the kubelet's`},
		"a shared fraction": {func(n *node) { n.config, n.allocatable = static, "6500m" }, "", "leaves out the reserved CPUs 0-1"},
		"by its files": {func(n *node) { n.config, n.kubelet, n.version = strict, "kubeReserved: {cpu: 1000m}", "" },
			"allocatable=warning resize=unknown rbac=unknown", "allocatable is 7 CPUs"},

		"kept images":        {func(n *node) { n.config = "keepImages: [a.example/b]" }, "image-collector=warning", "does not spare"},
		"an eager kubelet":   {func(n *node) { n.config, n.kubelet = "imageMaximumGCAge: 2h", "imageMaximumGCAge: 1h" }, "image-collector=warning", "unused for 1h0m0s, which is sooner"},
		"its collector off":  {func(n *node) { n.config, n.kubelet = "keepImages: [a.example/b]", "imageGCHighThresholdPercent: 100" }, "", "collector is off"},
		"limits and no gate": {func(n *node) { n.config = limits }, "gate=warning", "pullGate.install=auto"},
		"no room for a gate": {func(n *node) { n.config = limits; delete(n.files, "run/systemd/system/x") }, "gate=failed no", "does not run systemd"},
		"a lost gate":        {func(n *node) { n.kubelet = "imageServiceEndpoint: unix:///run/stowage/gate.sock" }, "gate=failed no", "will not start again"},
		"a bypassed gate":    {func(n *node) { n.gate = true }, "gate=warning", "gate 1.0 runs, but the kubelet does not call it"},
		"a dead gate":        {func(n *node) { n.put("run/stowage/gate.sock", "") }, "gate=failed no", "journalctl -u stowage-gate"},

		"no administrator": {func(n *node) { n.denied = "clusterrolebindings" }, "rbac=warning", "you may not create clusterrolebindings"},
		"a lost right":     {func(n *node) { n.installed, n.denied = true, "csidrivers" }, "rbac=failed no", "status   yes\nvolumes  no               see rbac"},
		"a confined agent": {func(n *node) { n.installed, n.confined = true, true }, "", "only its own node's pods"},
		"no impersonation": {func(n *node) { n.installed, n.confined, n.noImpersonation = true, true, true }, "rbac=failed no", "podAccess to cluster"},
		"no pods at all":   {func(n *node) { n.installed, n.confined, n.denied = true, true, "impersonate:" }, "rbac=failed no", "may not impersonate:associated-node"},
		"a ready agent": {func(n *node) {
			n.installed, n.agent = true, registering("")
			n.put("proc/1/net/unix", nriListens+nriAccepted)
		}, "", "cpus     yes              switched off\nresize   yes              switched off\nimages   yes\n"},
		"a sick agent":    {func(n *node) { n.agent = &report.Status{Reason: "DutyFailed"} }, "nri=unknown agent=failed no", "not ready (DutyFailed)"},
		"a refused agent": {func(n *node) { n.agent = registering("the runtime closed") }, "nri=warning", "not registered, so grants"},
		"refused beside another plugin": {func(n *node) {
			n.agent = registering("the runtime closed")
			n.put("proc/1/net/unix", nriListens+nriAccepted)
		}, "nri=warning nri-plugins=warning", ": the runtime closed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode()
			tc.change(n)
			r := n.examine(t)
			var found []string
			for _, c := range r.Checks {
				if c.Result != OK {
					found = append(found, fmt.Sprintf("%s=%s", c.Name, c.Result))
				}
				if c.Result.rank() >= Warning.rank() && c.Fix == "" {
					t.Errorf("%s names no fix", c.Name)
				}
			}
			if !r.OK {
				found = append(found, "no")
			}
			var text strings.Builder
			must(t, r.WriteText(&text, draw.Style{}))
			if got := strings.Join(found, " "); got != tc.found || !strings.Contains(text.String(), tc.says) {
				t.Errorf("found %q, want %q and %q in\n%s", got, tc.found, tc.says, &text)
			}
		})
	}
}
