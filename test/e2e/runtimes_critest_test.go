package e2e

import (
	"context"
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/image"
	"stowage.dev/stowage/test/lab/parts"
	"stowage.dev/stowage/test/pulls"
)

// critestImages are those that the image tests of critest pull, with each one's user. Tags of one line are one image.
var critestImages = []struct{ names, user string }{
	{"test-image-latest:latest", ""}, {"test-image-tag:test", ""}, {"test-image-tag:all", ""},
	{"test-image-1:latest", ""}, {"test-image-2:latest", ""}, {"test-image-3:latest", ""},
	{"test-image-tags:1 test-image-tags:2 test-image-tags:3", ""},
	{"test-image-user-uid:latest", "1002"}, {"test-image-user-username:latest", "www-data"},
	{"test-image-user-uid-group:latest", "1003:users"}, {"test-image-user-username-group:latest", "www-data:users"},
	{"../pause:3.9", ""},
}

func TestRuntimesCritestPassesThroughTheGateAsDirectly(t *testing.T) {
	onlyInFull(t)
	g := useGate(use(t))
	dir, err := g.Store.Tool(g.ctx, parts.Critest)
	g.must(err)
	program, err := os.ReadFile(dir + "/critest.test")
	g.must(err)
	g.must(g.WriteFile(g.ctx, hostStowage+"-critest", program, 0o755))
	for _, entry := range critestImages {
		layer, err := image.Layer(image.File{Path: "name", Data: []byte(entry.names)})
		g.must(err)
		img, err := image.New("amd64", v1.Config{User: entry.user}, layer)
		g.must(err)
		for name := range strings.FieldsSeq(entry.names) {
			g.must(g.Push(g.ctx, path.Join(lab.Registry, "k8s-staging-cri-tools", name), img))
		}
	}
	// The lab's registry stands in for the hosts that the suite names, with no other behind it.
	const hosts, socket = "gcr.io registry.k8s.io k8s.gcr.io", "/run/gate-under-test.sock"
	g.cleanup(func(ctx context.Context) error {
		_, err := g.Run(ctx, "cd /etc/containerd/certs.d; rm -rf "+hosts+"; systemctl stop gate-under-test")
		return err
	})
	g.copyStowage()
	g.must(g.WriteFile(g.ctx, hostStowage+".yaml", []byte(pulls.Settings(1)), 0o600))
	g.sh("cd /etc/containerd/certs.d; for host in %s; do cp -r %s $host; done", hosts, lab.Registry)
	g.sh("systemd-run --quiet --collect --unit gate-under-test %s gate serve --config %[1]s.yaml --listen %s", hostStowage, socket)
	g.eventually("the gate's socket", func() error { _, err := g.Run(g.ctx, "test -S "+socket); return err })

	type result struct{ LeafNodeText, State string }
	run := func(imageSocket string) (results []result) {
		// One test pulls by the digest of an image that only its own registry has.
		out, err := g.Run(g.ctx, hostStowage+"-critest --runtime-endpoint unix:///run/containerd/containerd.sock --image-endpoint unix://"+imageSocket+
			" --ginkgo.focus 'Image Manager|Image Consistency' --ginkgo.skip 'with digest' --ginkgo.seed 1 --ginkgo.json-report "+hostStowage+".json")
		if err != nil {
			t.Errorf("through %s: %v\n%s", imageSocket, err, out)
		}
		var suites []struct{ SpecReports []result }
		g.must(json.Unmarshal([]byte(g.read(hostStowage+".json")), &suites))
		return slices.DeleteFunc(suites[0].SpecReports, func(r result) bool { return r.State == "skipped" || r.LeafNodeText == "" })
	}
	direct, gated := run("/run/containerd/containerd.sock"), run(socket)
	if t.Logf("%d tests", len(direct)); len(direct) < 10 || !slices.Equal(direct, gated) {
		t.Errorf("directly: %v\nthrough the gate: %v", direct, gated)
	}
	if log := g.sh("journalctl -u gate-under-test -o cat"); !strings.Contains(log, "test-image-tag") {
		t.Errorf("the gate saw no pull:\n%s", log)
	}
}
