package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/test/csidriver/guest"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/registry"
)

// usePlugin returns a function that runs the real kubectl with the plugin on its PATH, and returns both outputs.
func (n *node) usePlugin() func(args string) (string, error) {
	binary, err := n.Store.Build(n.ctx, "cmd/stowage")
	n.must(err)
	dir := n.t.TempDir()
	for _, name := range []string{"kubectl-stowage", "kubectl_complete-stowage"} {
		n.must(os.Symlink(binary, filepath.Join(dir, name)))
	}
	return func(args string) (string, error) {
		cmd := n.KubectlCommand(n.ctx, strings.Fields(args)...)
		cmd.Env = append(cmd.Env, "PATH="+dir)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
}

func servesThePlugin(n *node, m *imageNode) {
	kubectl := n.usePlugin()
	queuePulls(n, m)
	want := "lab Ready 0-1,14-15 10 1 1 " + guest.Name + "=39 strict,cpus,resize,partitions AllocatableTooHigh 9 0"
	n.eventually("the table", func() error {
		table, err := kubectl("stowage")
		return unless(err == nil && strings.HasSuffix(strings.Join(strings.Fields(table), " "), want), "%v; want %q in\n%s", err, want, table)
	})
	granted := n.process("db", "c").CPUs.String()
	for args, want := range map[string]string{
		"stowage explain db":           granted + ", exclusive",
		"stowage status lab":           "default/db/c",
		"stowage nodes -l a=b -o json": `"nodes": []`,
		"__complete stowage explain d": "db\n",
		"__complete stowage status l":  lab.NodeName + "\n",
	} {
		out, err := kubectl(args)
		if n.t.Logf("kubectl %s\n%s", args, out); err != nil || !strings.Contains(out, want) {
			n.t.Errorf("kubectl %s: %v; want %q", args, err, want)
		}
	}
	if out, err := kubectl("stowage explain db -n stowage"); err == nil || !strings.Contains(out, `namespace stowage: pods "db" not found`) {
		n.t.Errorf("in another namespace: %v: %s", err, out)
	}
}

// queuePulls has one pull run and one wait, in a gate that is started by hand, which spares a restart of the kubelet.
func queuePulls(n *node, m *imageNode) {
	n.must(n.WriteFile(n.ctx, "/root/stowage-gate.yaml", []byte(settings("maxParallelImagePulls: 1")), 0o600))
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "systemctl stop test-gate; rm -f /run/stowage/gate.sock")
		return err
	})
	n.sh("systemd-run --collect --unit=test-gate %s gate serve --config /root/stowage-gate.yaml", hostStowage)
	gate := runtimeapi.NewImageServiceClient(m.connect("/run/stowage/gate.sock"))
	for _, name := range []string{"first", "second"} {
		m.offer(name, m.tiny(name), registry.Options{Held: true})
		// The end of the step cancels it.
		go func() {
			_, _ = gate.PullImage(n.ctx, &runtimeapi.PullImageRequest{Image: &runtimeapi.ImageSpec{Image: m.ref(name)}})
		}()
	}
}
