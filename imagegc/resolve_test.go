package imagegc

import (
	"cmp"
	"context"
	"strings"
	"testing"
	"time"
)

// crio answers as CRI-O does: it knows aliases for short names, and gives every image digests.
type crio struct {
	*node
	aliases map[string]string
}

func (c crio) Images(ctx context.Context) ([]Image, error) {
	images, err := c.node.Images(ctx)
	for i := range images {
		images[i].InventedDigests = true
	}
	return images, err
}

func (c crio) Image(ctx context.Context, ref string) (Image, bool, error) {
	if repo, ok := c.aliases[repository(ref)]; ok {
		ref = idOf(repo + cmp.Or(strings.TrimPrefix(ref, repository(ref)), ":latest"))
	}
	img, found, err := c.node.Image(ctx, ref)
	img.InventedDigests = true
	return img, found, err
}

func TestANameWithoutATagKeepsEveryVersion(t *testing.T) {
	names := []string{"nginx:1.27", "nginx", "nginx:byDigest", "quay.io/nginx:1", "nginx-exporter:1", "redis:7", "redis"}
	n := newNode(names...)
	untagged := n.images[idOf("nginx:byDigest")]
	untagged.Tags = nil
	n.images[untagged.ID] = untagged
	collect(t, n.aged(t, names...), Policy{MaxAge: time.Minute, Keep: []string{"nginx"}, Warm: []string{"redis"}})
	n.wantRemoved(t, "quay.io/nginx", "nginx-exporter", "redis")
	if _, ok := n.images[idOf("redis")]; !ok {
		t.Error("the warm image is gone")
	}
}

func TestShortNamesMeanWhatCRIOMakesOfThem(t *testing.T) {
	names := []string{"redhat.example/ubi9:latest", "redhat.example/ubi9:9.1", "fedora.example/fedora:41", "fedora.example/fedora:42", "other.example/fedora:43"}
	n := newNode(names...)
	c := n.aged(t, names...)
	c.runtime, c.opts.Pulled = crio{n, map[string]string{"ubi9": "redhat.example/ubi9", "fedora": "fedora.example/fedora"}}, func(Image) bool { return true }
	report := collect(t, c, Policy{MaxAge: time.Minute, Keep: []string{"fedora"}, Warm: []string{"ubi9"}})
	n.wantRemoved(t, "redhat.example/ubi9", "other.example/fedora")
	if got := outcome(t, report, "redhat.example/ubi9:latest"); got.Reason != KeepWarm || len(report.Unmatched) > 0 {
		t.Errorf("the warm image is %s, and %q match nothing", got.Reason, report.Unmatched)
	}
}

func TestOnCRIOOnlyAnImageThatWasSeenPulledGoes(t *testing.T) {
	n := newNode("loaded", "pulled")
	c := n.aged(t, "loaded", "pulled")
	c.runtime, c.opts.Pulled = crio{node: n}, func(img Image) bool { return img.ID == idOf("pulled") }
	collect(t, c, Policy{})
	report := collect(t, New(c.runtime, Options{Ledger: c.opts.Ledger}), Policy{MaxAge: time.Minute})
	n.wantRemoved(t, "pulled")
	if got := outcome(t, report, "loaded").Reason; got != Imported {
		t.Errorf("the loaded image is %s", got)
	}
}
