// Package kubelet finds a node's kubelet and reads its configuration and its CPU checkpoint.
// It never writes.
package kubelet

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// ErrNotFound says that there is no kubelet to read. That is normal while one
// restarts, and where it is built into another program.
var ErrNotFound = errors.New("no kubelet found")

const (
	defaultRootDir = "/var/lib/kubelet"
	kubeadmConfig  = defaultRootDir + "/config.yaml"
	kubeadmFlags   = defaultRootDir + "/kubeadm-flags.env"
)

// Kubelet is one reading of a kubelet. Its paths are absolute, as the kubelet sees them.
type Kubelet struct {
	// PID is 0 where only its files were found.
	PID int
	// Args is the command line, program first. It is empty without a PID.
	Args  []string
	Flags Flags
	// Embedded is true where PID is that of k3s, which hides its command line. Args is then empty.
	Embedded bool
	// ConfigFile and ConfigDir are "" where the kubelet has none.
	ConfigFile string
	ConfigDir  string
	RootDir    string
	// Config is read from the files as they are now, which the kubelet itself does only at start.
	Config Config

	files                       tree
	service                     string
	beforeGate, beforeMigration *Config
	skipDropIn                  string
}

// Running reads the kubelet process under root's proc folder, with its files
// through proc/PID/root. On a live host root is os.DirFS("/").
func Running(root fs.FS) (*Kubelet, error) {
	p, ok := findProcess(root, standalone)
	if !ok {
		return nil, ErrNotFound
	}
	k := &Kubelet{PID: p.pid, Args: p.args, Flags: parseFlags(p.args[1:]), files: treeOf(root, p.dir), service: ServiceOf(root, p.pid)}
	workDir, _ := fs.ReadLink(root, path.Join(p.dir, "cwd"))
	return k.read(workDir)
}

// Live is Running, but also finds the kubelet that is built into k3s.
func Live(root fs.FS) (*Kubelet, error) {
	if k, err := Running(root); !errors.Is(err, ErrNotFound) {
		return k, err
	}
	return inK3s(root)
}

// Find is Live, but without a process it reads kubeadm's files under /var/lib/kubelet.
func Find(root fs.FS) (*Kubelet, error) {
	if k, err := Live(root); !errors.Is(err, ErrNotFound) {
		return k, err
	}
	k := &Kubelet{files: tree{root, "."}}
	if _, err := k.ReadFile(kubeadmConfig); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	}
	env, _ := k.ReadFile(kubeadmFlags)
	_, args, _ := strings.Cut(string(env), "KUBELET_KUBEADM_ARGS=")
	args, _, _ = strings.Cut(args, "\n")
	k.Flags = parseFlags(append([]string{"--config", kubeadmConfig}, strings.Fields(strings.Trim(args, "\"' \r"))...))
	return k.read("/")
}

func (k *Kubelet) read(workDir string) (*Kubelet, error) {
	absolute := func(name string) string {
		if name == "" || path.IsAbs(name) {
			return name
		}
		return path.Join("/", workDir, name)
	}
	k.ConfigFile = absolute(k.Flags.Value("config"))
	k.ConfigDir = absolute(k.Flags.Value("config-dir"))
	k.RootDir = absolute(cmp.Or(k.Flags.Value("root-dir"), defaultRootDir))
	var err error
	if k.Config, err = k.readConfig(); err != nil {
		return nil, fmt.Errorf("read the kubelet's configuration: %w", err)
	}
	k.beforeGate, k.beforeMigration = k.readBeforeGate(), k.readBeforeMigration()
	return k, nil
}

// ReadFile reads a file of up to 4 MiB at the path by which the kubelet knows it.
func (k *Kubelet) ReadFile(name string) ([]byte, error) { return k.files.readFile(name) }

// HasPulled reports whether the kubelet has a record of pulling the image that one of refs names. It keeps those from 1.35.
func (k *Kubelet) HasPulled(refs ...string) bool {
	return slices.ContainsFunc(refs, func(ref string) bool {
		_, err := k.ReadFile(fmt.Sprintf("%s/image_manager/pulled/sha256-%x", k.RootDir, sha256.Sum256([]byte(ref))))
		return err == nil
	})
}
