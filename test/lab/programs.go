package lab

import (
	"context"

	"golang.org/x/sync/errgroup"

	"stowage.dev/stowage/test/lab/parts"
)

// programs says where a lab's parts are. Those of third parties are folders.
type programs struct {
	Debian                             parts.Debian
	Kubernetes, Helm, Containerd, Runc string
	OldKubelet                         string
	Labd, Labguest                     string
}

// prepare builds what the cache lacks. Downloads overlap with compiling, but
// one Go build runs at a time, so that the next finds shared packages compiled.
func prepare(ctx context.Context, store parts.Store, profile Profile) (programs, error) {
	var p programs
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		needs := []string{"iproute2"}
		if profile.hasGuest() {
			needs = append(needs, "qemu-system-x86", "e2fsprogs")
		}
		if err := parts.Need(ctx, needs...); err != nil {
			return err
		}
		if profile.Old {
			p.Debian, err = store.OldDebian(ctx)
		} else {
			p.Debian, err = store.Debian(ctx)
		}
		return err
	})
	if profile.Old {
		group.Go(func() (err error) {
			p.OldKubelet, err = store.Conda(ctx, "old-kubelet", "kubernetes-node=1.34.3")
			return err
		})
	}
	if profile.Prebuilt {
		group.Go(func() (err error) {
			version := "=1.34.3"
			if profile.Oldest {
				version = "=1.30.3"
			}
			p.Kubernetes, err = store.Conda(ctx, "prebuilt-kubernetes",
				"kubernetes-server"+version, "kubernetes-node"+version, "kubernetes-client"+version, "kubernetes-helm=4.2.0")
			p.Helm = p.Kubernetes
			return err
		})
	}
	containerd, older := parts.OlderContainerd[profile.Containerd]
	if !older {
		containerd = parts.Containerd
	}
	group.Go(func() (err error) {
		for _, step := range []struct {
			wanted bool
			tool   parts.Tool
			dir    *string
		}{
			{!profile.Prebuilt, parts.Kubernetes, &p.Kubernetes},
			{!profile.Prebuilt, parts.Helm, &p.Helm},
			{profile.hasGuest() && !profile.Old, containerd, &p.Containerd},
			{profile.hasGuest() && !profile.Old, parts.Runc, &p.Runc},
		} {
			if step.wanted {
				if *step.dir, err = store.Tool(ctx, step.tool); err != nil {
					return err
				}
			}
		}
		if p.Labguest, err = store.Build(ctx, "test/lab/cmd/labguest"); err != nil {
			return err
		}
		p.Labd, err = store.Build(ctx, "test/lab/cmd/labd")
		return err
	})
	err := group.Wait()
	return p, err
}
