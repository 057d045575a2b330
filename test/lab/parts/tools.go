package parts

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// goFlags are the Makefile's too. With the same flags everywhere, a package
// that Kubernetes, Helm and the tests share is compiled once.
const goFlags = "-buildvcs=false -trimpath -gcflags=all=-dwarf=false"

// Tool is a set of programs pinned by the module test/lab/tools/<name>.
type Tool struct {
	name    string
	tags    string
	ldflags string
	// cPackages are the Debian packages of a build with cgo.
	cPackages []string
	// suite is a package whose tests are the program.
	suite string
}

// The lab's third-party programs.
var (
	Kubernetes = Tool{name: "kubernetes", ldflags: "-X k8s.io/component-base/version.gitVersion=v1.37.2"}
	Containerd = Tool{name: "containerd", tags: "no_btrfs,no_devmapper,no_zfs,no_aufs"}
	// OlderContainerd has the releases whose NRI knows fewer events, by version.
	OlderContainerd = map[string]Tool{
		"1.7": {name: "containerd-1.7", tags: Containerd.tags}, "2.0": {name: "containerd-2.0", tags: Containerd.tags}, "2.1": {name: "containerd-2.1", tags: Containerd.tags},
	}
	GVisor = Tool{name: "gvisor"}
	// SchedulerPlugins is the scheduler that has NodeResourceTopologyMatch.
	SchedulerPlugins = Tool{name: "scheduler-plugins"}
	// Critest is a test binary.
	Critest = Tool{name: "cri-tools", suite: "sigs.k8s.io/cri-tools/cmd/critest"}
	Helm    = Tool{name: "helm", ldflags: "-X helm.sh/helm/v3/internal/version.version=v3.22.0"}
	Runc    = Tool{
		name:      "runc",
		tags:      "seccomp,urfave_cli_no_docs,netgo,osusergo",
		ldflags:   "-linkmode external -extldflags -static",
		cPackages: []string{"gcc", "libc6-dev", "libseccomp-dev", "pkgconf"},
	}
)

func (s Store) toolInputs(t Tool) ([]string, error) {
	mod, err := os.ReadFile(filepath.Join(s.Repo, "test/lab/tools", t.name, "go.mod"))
	return []string{string(mod), t.tags, t.ldflags}, err
}

// Has reports whether Tool would return at once.
func (s Store) Has(t Tool) bool {
	inputs, err := s.toolInputs(t)
	return err == nil && exists(s.path(t.name, inputs))
}

// Tool returns the folder that holds t's programs.
func (s Store) Tool(ctx context.Context, t Tool) (string, error) {
	inputs, err := s.toolInputs(t)
	if err != nil {
		return "", err
	}
	return s.cached(t.name, inputs, func(dir string) error {
		if err := Need(ctx, t.cPackages...); err != nil {
			return err
		}
		verb, pattern := []string{"build"}, "tool"
		if t.suite != "" {
			verb, pattern = []string{"test", "-c"}, t.suite
		}
		cmd := s.goCommand(ctx, "test/lab/tools/"+t.name, append(verb, "-tags", t.tags, "-ldflags", "-s -w "+t.ldflags, "-o", dir+"/", pattern)...)
		if t.cPackages != nil {
			cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
		}
		_, err := Output(cmd)
		return err
	})
}

// Build compiles a main package of the checkout, such as "cmd/stowage", into a
// static program, and returns its path. Go skips the work when nothing changed.
func (s Store) Build(ctx context.Context, pkg string) (string, error) {
	defer Remind("building " + pkg)()
	out := filepath.Join(s.Repo, "bin", "for-lab", filepath.Base(pkg))
	_, err := Output(s.goCommand(ctx, pkg, "build", "-tags", "grpcnotrace", "-ldflags", "-s -w", "-o", out, "."))
	return out, err
}

func (s Store) goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = filepath.Join(s.Repo, dir)
	cmd.Env = append(os.Environ(), "GOFLAGS="+goFlags, "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

// HasConda reports whether Conda can work.
func HasConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

// Conda returns the folder that holds the programs of conda-forge packages, given as name=version.
func (s Store) Conda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := s.cached(name, packages, func(dir string) error {
		if !HasConda() {
			return fmt.Errorf("%s comes from conda-forge; put micromamba on PATH and try again", strings.Join(packages, " "))
		}
		args := []string{"create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix", dir + "/env"}
		return run(ctx, "micromamba", append(args, packages...)...)
	})
	return filepath.Join(dir, "env", "bin"), err
}
