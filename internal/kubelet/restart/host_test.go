package restart

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/kubelet/admission"
)

// hostWith returns the root of a host without an agent, whose kubelet is the given user of an API server with one pod.
func hostWith(t *testing.T, user string) string {
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.RequestURI() {
		case "/api/v1/nodes/worker":
			_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Node", "status": {"capacity": {"cpu": "4"}, "allocatable": {"cpu": "4"}}}`)
		case "/api/v1/pods?fieldSelector=spec.nodeName%3Dworker":
			_, _ = fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"namespace": "shop", "name": "db"},
				"spec": {"containers": [{"resources": {"requests": {"cpu": "3"}}}]}, "status": {"startTime": "2026-01-01T00:00:00Z"}}]}`)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(api.Close)
	root := t.TempDir()
	kubeconfig := filepath.Join(root, "kubeconfig")
	writeFiles(t, root, map[string]string{
		"kubeconfig": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], users: [{name: u, user: %s}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`, user, api.URL),
		"proc/42/cmdline": "/usr/bin/kubelet\x00--reserved-cpus=0-1\x00--hostname-override=Worker\x00--kubeconfig=" + kubeconfig,
	})
	return root
}

func writeFiles(t *testing.T, root string, files map[string]string) {
	for name, text := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestHostWithoutAnAgentReadsAsItsKubelet(t *testing.T) {
	root := hostWith(t, "{token: secret}")
	rejections, err := OnHost(t.Context(), filepath.Join(root, "agent.sock"), root)
	if want := "[{shop/db it requests 3 cpu, older pods request 0, and only 2 would be allocatable}]"; err != nil || fmt.Sprint(rejections) != want {
		t.Errorf("got %v, %v; want %s", rejections, err, want)
	}
}

func TestCredentialPluginIsNeverRun(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	root := hostWith(t, "{exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: ["+ran+"]}}")
	_, err := OnHost(t.Context(), filepath.Join(root, "agent.sock"), root)
	if _, absent := os.Stat(ran); absent == nil || err == nil || !strings.Contains(err.Error(), "needs a credential plugin") {
		t.Errorf("the plugin has run: %t; error = %v", absent == nil, err)
	}
}

func TestRefusalNamesAFewPodsAndCountsTheRest(t *testing.T) {
	rejections := make([]admission.Rejection, 110)
	for i := range rejections {
		rejections[i] = admission.Rejection{Pod: fmt.Sprint("shop/p", i), Cause: "why"}
	}
	if text := Refusal(rejections).Error(); !strings.Contains(text, "shop/p4 (why) and 105 more") {
		t.Error(text)
	}
}

func TestFlagsThatARestartWouldApplyCount(t *testing.T) {
	const (
		unit, dropIn, env = "usr/lib/systemd/system/kubelet.service", "etc/systemd/system/kubelet.service.d/10-kubeadm.conf", "etc/default/kubelet"
		kubeadm           = "[Service]\nEnvironmentFile=-/" + env + "\nExecStart=/usr/bin/kubelet --reserved-cpus=0-1 $KUBELET_EXTRA_ARGS\n"
		three, two        = "only 1 would", "only 2 would"
	)
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"an environment file": {map[string]string{unit: kubeadm, env: "KUBELET_EXTRA_ARGS=\"--v=2 --reserved-cpus=0-2\"\n"}, three},
		"a drop-in":           {map[string]string{unit: kubeadm, dropIn: "[Service]\nEnvironment='KUBELET_EXTRA_ARGS=--reserved-cpus 0-2'\n"}, three},
		"continued lines":     {map[string]string{unit: "[Service]\nExecStart=/usr/bin/kubelet \\\n  --reserved-cpus=0-2 \\\n  --node-ip=${IP}\n"}, three},
		"a variable's value": {map[string]string{
			unit: "[Service]\nEnvironmentFile=/" + env + "\nEnvironment=CPU=1 A=b\nExecStart=/usr/bin/kubelet --system-reserved=cpu=${CPU},memory=1Gi\n", env: "CPU=3\n",
		}, three},
		"a shell":                  {map[string]string{unit: "[Service]\nEnvironment=CPUS=0-2\nExecStart=/bin/sh -c 'exec /usr/bin/kubelet --reserved-cpus=$$CPUS'\n"}, three},
		"a wrapper":                {map[string]string{unit: "[Service]\nExecStart=/usr/local/bin/kubenswrapper /usr/bin/kubelet --reserved-cpus=0-2\n"}, three},
		"another --config":         {map[string]string{unit: "[Service]\nExecStart=/usr/bin/kubelet --config=/new.yaml\n", "new.yaml": "reservedSystemCPUs: 0-2"}, three},
		"a unit of another name":   {map[string]string{"proc/42/cgroup": "0::/system.slice/node.service\n", "etc/systemd/system/node.service": "[Service]\nExecStart=/opt/kubelet --reserved-cpus=0-2\n"}, three},
		"a comment":                {map[string]string{unit: kubeadm + "# ExecStart=/usr/bin/kubelet --reserved-cpus=0-2\nExecStartPre=/bin/tune --reserved-cpus=0-2\n"}, two},
		"a variable that is spare": {map[string]string{unit: kubeadm, env: "OLD_ARGS=--reserved-cpus=0-2\n"}, two},
		"a command that is replaced": {map[string]string{
			unit: "[Service]\nExecStart=/usr/bin/kubelet --reserved-cpus=0-2\n", dropIn: "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet\n",
		}, two},
	} {
		root := hostWith(t, "{token: secret}")
		writeFiles(t, root, c.files)
		rejections, err := OnHost(t.Context(), filepath.Join(root, "agent.sock"), root)
		if err != nil || !strings.Contains(fmt.Sprint(rejections), c.want) {
			t.Errorf("%s: got %v, %v; want %q", name, rejections, err, c.want)
		}
	}
}
