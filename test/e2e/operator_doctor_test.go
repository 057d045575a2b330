package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/cli/doctor"
	"stowage.dev/stowage/test/lab"
)

// requireFindings takes doctor's JSON, every check that should not be ok, and words that it should have.
func (n *node) requireFindings(out, want string, words ...string) {
	n.t.Helper()
	var r doctor.Report
	err := json.NewDecoder(strings.NewReader(out)).Decode(&r)
	var found []string
	for _, c := range r.Checks {
		n.t.Logf("%s %s: %s; %s", c.Result, c.Name, c.Message, c.Fix)
		if c.Result != doctor.OK {
			found = append(found, fmt.Sprintf("%s=%s", c.Name, c.Result))
		}
	}
	lacks := slices.DeleteFunc(words, func(word string) bool { return strings.Contains(out, word) })
	if got := strings.Join(found, " "); err != nil || got != want || len(lacks) > 0 {
		n.t.Errorf("doctor found %q, want %q; it does not say %q: %v\n%.300s", got, want, lacks, err, out)
	}
}

func doctorWithAgent(n *node) {
	roles := n.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(n.ctx, lab.Release, metav1.GetOptions{})
	n.must(err)
	role.ResourceVersion = ""
	n.cleanup(func(ctx context.Context) error {
		_, err := roles.Update(ctx, role, metav1.UpdateOptions{FieldManager: "helm"})
		return err
	})
	cut := role.DeepCopy()
	cut.Rules = slices.DeleteFunc(cut.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, "pods/eviction") })
	_, err = roles.Update(n.ctx, cut, metav1.UpdateOptions{FieldManager: "helm"})
	n.must(err)
	out, err := n.usePlugin()("stowage doctor lab -o json")
	if err == nil {
		n.t.Error("doctor exits with 0 although a right is missing")
	}
	n.requireFindings(out, "allocatable=warning rbac=failed", "node pool large", "may not create pods/eviction", "cgroup v2 with the systemd driver")
}

func TestOperatorDoctorBeforeInstallation(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.withoutAgent()
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -f /root/stowage*")
		return err
	})
	(&gateNode{node: n}).copyStowage()
	admin, err := os.ReadFile(filepath.Join(filepath.Dir(n.Kubeconfig()), "inside.kubeconfig"))
	n.must(err)
	n.must(n.WriteFile(n.ctx, "/root/stowage-admin.conf", admin, 0o600))
	n.must(n.WriteFile(n.ctx, "/root/stowage.yaml", []byte(strict+"maxParallelImagePulls: 3\nkeepImages: [a.example/b]"), 0o600))
	// The runtime waits for this connection to register, as it would for a slow plugin's.
	plugin, err := n.Dial(n.ctx, "/var/run/nri/nri.sock")
	n.must(err)
	defer plugin.Close()
	const state = footprint + "\nfind /root /run/stowage /var/lib/stowage -printf '%p %T@\\n' | sort; cat /sys/fs/cgroup/kubepods.slice/cpuset.cpus"
	before := n.sh("%s", state)
	n.requireFindings(n.sh("GOMAXPROCS=2 %s doctor --config /root/stowage.yaml --kubeconfig /root/stowage-admin.conf -o json || echo exit $?", hostStowage),
		"nri-plugins=warning allocatable=warning image-collector=warning gate=warning",
		"containerd", "1 connected", "allocatable is 16 CPUs", "pullGate.install=auto", "Stowage is not installed", `"node": "lab"`, `"ok": true`)
	if after := n.sh("%s", state); after != before {
		n.t.Errorf("doctor changed the node from\n%s\nto\n%s", before, after)
	}
}
