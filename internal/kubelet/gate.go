package kubelet

import (
	"cmp"
	"io/fs"
	"strings"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// What the pull gate's installer leaves among the kubelet's files.
const (
	// GateDropIn is its file in a --config-dir.
	GateDropIn = "zz-stowage-gate.conf"
	// GateBackupSuffix names the original of a main file that it edited.
	GateBackupSuffix = ".before-stowage-gate"
)

// OnGate reports whether the image endpoint is the installed gate.
func (c Config) OnGate() bool { return gateapi.IsInstalled(c.ImageServiceEndpoint) }

// OwnConfig is Config with the image endpoint and the pull limits that the kubelet had
// before the gate's installer lifted them, and the policies that it had before a migration. Settings that are unset inherit from it.
func (k *Kubelet) OwnConfig() Config {
	c := k.Config
	if own := k.beforeGate; own != nil {
		c.ImageServiceEndpoint, c.RegistryPullQPS = own.ImageServiceEndpoint, own.RegistryPullQPS
		c.SerializeImagePulls, c.MaxParallelImagePulls = own.SerializeImagePulls, own.MaxParallelImagePulls
	}
	if own := k.beforeMigration; own != nil {
		c.CPUManagerPolicy, c.CPUManagerPolicyOptions, c.MemoryManagerPolicy = own.CPUManagerPolicy, own.CPUManagerPolicyOptions, own.MemoryManagerPolicy
	}
	return c
}

// OwnImageService is the endpoint that the kubelet would pull from without the installer's edits.
func (k *Kubelet) OwnImageService() string {
	own := k.OwnConfig()
	return cmp.Or(own.ImageServiceEndpoint, own.ContainerRuntimeEndpoint)
}

// readBeforeGate returns nil unless the kubelet is pointed at the gate and its earlier files can be read.
func (k *Kubelet) readBeforeGate() *Config {
	if !k.Config.OnGate() {
		return nil
	}
	before := *k
	before.skipDropIn = GateDropIn
	// A backup beside a file that has been replaced since is out of date.
	if main, _ := k.ReadFile(k.ConfigFile); strings.Contains(string(main), gateapi.DefaultSocket) {
		before.ConfigFile += GateBackupSuffix
	}
	c, err := before.readConfig()
	if err != nil {
		return nil
	}
	return &c
}

// FromFiles reads what a kubelet started with only this --config and --config-dir would. Either may be "".
func FromFiles(root fs.FS, configFile, configDir string) (*Kubelet, error) {
	k := &Kubelet{Flags: Flags{"config": {configFile}, "config-dir": {configDir}}, files: tree{root, "."}}
	return k.read("/")
}

// PID finds the kubelet's process as Running does, without reading its files.
func PID(root fs.FS) (int, bool) {
	p, ok := findProcess(root, standalone)
	return p.pid, ok
}
