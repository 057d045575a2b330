package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// The manual's way without Helm: edit the rendered manifest, apply it, release and delete.
func TestPackageFromTheManifest(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(strict)
	agent, err := n.AgentPod(n.ctx)
	n.must(err)
	n.must(n.Uninstall(n.ctx))

	rendered, err := os.ReadFile("../../deploy/stowage.yaml")
	n.must(err)
	edited := regexp.MustCompile(`image: ".*"`).ReplaceAllLiteralString(string(rendered), "image: "+agent.Spec.Containers[0].Image)
	indented := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") }
	edited = strings.Replace(edited, indented(settings("")), indented(strict), 1)
	manifest := filepath.Join(t.TempDir(), "stowage.yaml")
	n.must(os.WriteFile(manifest, []byte(edited), 0o600))

	n.cleanup(func(ctx context.Context) error {
		_, err := n.Kubectl(ctx, "delete", "--ignore-not-found", "-f", manifest)
		return err
	})
	n.kubectl("apply", "-f", manifest)
	n.must(n.WaitAgent(n.ctx))
	db := lab.Pod("db", lab.Container("c", lab.Guaranteed("2", "32Mi")))
	n.start(db)
	n.settle(strictly(map[string]int{"db/c": 2}))
	unrestarted := n.samePIDs(db)

	artifacts, err := lab.BuildArtifacts()
	n.must(err)
	_, err = parts.Output(exec.CommandContext(n.ctx, artifacts.Binary(), "release", "--daemonset", "stowage/stowage", "--kubeconfig", n.Kubeconfig()))
	n.must(err)
	n.kubectl("delete", "-f", manifest)
	n.must(n.WaitNoAgent(n.ctx))
	if got := n.process("db", "c").CPUs.String(); got != "0-15" {
		t.Errorf("after the removal the pod has CPUs %s", got)
	}
	unrestarted(n)
}
