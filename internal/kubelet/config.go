package kubelet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// maxDropIns bounds the reading of --config-dir.
const maxDropIns = 1000

// Config is the part of the kubelet's effective configuration that Stowage needs, with its defaults.
type Config struct {
	CgroupRoot               string `json:"cgroupRoot,omitempty"`
	ContainerRuntimeEndpoint string `json:"containerRuntimeEndpoint,omitempty"`
	// ImageServiceEndpoint is "" where the runtime serves images.
	ImageServiceEndpoint string          `json:"imageServiceEndpoint,omitempty"`
	FeatureGates         map[string]bool `json:"featureGates,omitempty"`

	CPUManagerPolicy             string              `json:"cpuManagerPolicy,omitempty"`
	CPUManagerPolicyOptions      map[string]string   `json:"cpuManagerPolicyOptions,omitempty"`
	TopologyManagerPolicy        string              `json:"topologyManagerPolicy,omitempty"`
	TopologyManagerScope         string              `json:"topologyManagerScope,omitempty"`
	TopologyManagerPolicyOptions map[string]string   `json:"topologyManagerPolicyOptions,omitempty"`
	MemoryManagerPolicy          string              `json:"memoryManagerPolicy,omitempty"`
	ReservedMemory               []MemoryReservation `json:"reservedMemory,omitempty"`
	ReservedSystemCPUs           string              `json:"reservedSystemCPUs,omitempty"`
	KubeReserved                 map[string]string   `json:"kubeReserved,omitempty"`
	SystemReserved               map[string]string   `json:"systemReserved,omitempty"`
	// EvictionHard is nil where the kubelet's built-in thresholds hold.
	EvictionHard                 map[string]string `json:"evictionHard,omitzero"`
	MergeDefaultEvictionSettings bool              `json:"mergeDefaultEvictionSettings,omitempty"`
	EvictionSoft                 map[string]string `json:"evictionSoft,omitempty"`
	// MaxPods and PodsPerCore are 0 when unset.
	MaxPods     int `json:"maxPods,omitempty"`
	PodsPerCore int `json:"podsPerCore,omitempty"`

	SerializeImagePulls bool `json:"serializeImagePulls"`
	// MaxParallelImagePulls is 0 when unset.
	MaxParallelImagePulls       int      `json:"maxParallelImagePulls,omitempty"`
	RegistryPullQPS             int      `json:"registryPullQPS"`
	RegistryBurst               int      `json:"registryBurst"`
	ImageMinimumGCAge           Duration `json:"imageMinimumGCAge"`
	ImageMaximumGCAge           Duration `json:"imageMaximumGCAge"`
	ImageGCHighThresholdPercent int      `json:"imageGCHighThresholdPercent"`
	ImageGCLowThresholdPercent  int      `json:"imageGCLowThresholdPercent"`
}

// CollectsImages reports whether the kubelet's own collector runs.
func (c Config) CollectsImages() bool {
	return c.ImageGCHighThresholdPercent < 100 || c.ImageMaximumGCAge.Duration > 0
}

// MemoryReservation is one entry of reservedMemory.
type MemoryReservation struct {
	NUMANode int                 `json:"numaNode"`
	Limits   map[string]Quantity `json:"limits"`
}

// Quantity is a Kubernetes quantity as it was written, with quotes or without.
type Quantity string

// UnmarshalJSON implements json.Unmarshaler.
func (q *Quantity) UnmarshalJSON(data []byte) error {
	*q = Quantity(strings.Trim(string(data), `"`))
	return nil
}

// Duration is a time.Duration that is written as text.
type Duration struct{ time.Duration }

func parseDuration(text string) (Duration, error) {
	d, err := time.ParseDuration(text)
	return Duration{d}, err
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = parseDuration(string(text))
	return err
}

// Defaults returns the configuration of a kubelet without files or flags.
func Defaults() Config {
	c, _ := decode([]byte("{}"))
	return c
}

// readConfig follows the kubelet: the main file is defaulted before each drop-in patches it, and flags win.
func (k *Kubelet) readConfig() (Config, error) {
	c := Defaults()
	var err error
	if k.ConfigFile != "" {
		if c, err = k.patch(nil, k.ConfigFile); err != nil {
			return c, err
		}
	}
	if k.ConfigDir != "" {
		if k.ConfigFile != "" {
			c.fillEvictionDefaults()
		}
		names, err := k.files.dropIns(k.ConfigDir)
		if err != nil {
			return c, err
		}
		if len(names) > maxDropIns {
			return c, fmt.Errorf("%s: more than %d drop-ins", k.ConfigDir, maxDropIns)
		}
		for _, name := range names {
			if path.Base(name) == k.skipDropIn {
				continue
			}
			if c, err = k.patch(&c, name); err != nil {
				return c, err
			}
		}
		// Nothing is filled in after this, so a threshold that is missing now is off.
		if c.MergeDefaultEvictionSettings = false; c.EvictionHard == nil && k.ConfigFile != "" {
			c.EvictionHard = map[string]string{}
		}
	}
	err = k.Flags.apply(&c)
	return c, err
}

// patch applies a file to base, which is nil for the main file.
func (k *Kubelet) patch(base *Config, name string) (c Config, err error) {
	data, err := k.ReadFile(name)
	if err != nil {
		return c, err
	}
	defer func() { err = at(name, err) }()
	if data, err = yaml.YAMLToJSON(data); err != nil {
		return c, err
	}
	if !strings.HasPrefix(string(data), "{") {
		return c, fmt.Errorf("not a KubeletConfiguration: %.20s", data)
	}
	if base != nil {
		old, err := json.Marshal(base)
		if err != nil {
			return c, err
		}
		if data, err = jsonpatch.MergePatch(old, data); err != nil {
			return c, err
		}
	}
	return decode(data)
}

// decode matches names case-sensitively, as the kubelet does, and fills in its defaults.
func decode(data []byte) (Config, error) {
	c := Config{RegistryPullQPS: 5, ImageGCHighThresholdPercent: 85, ImageGCLowThresholdPercent: 80}
	var given struct {
		Serial *bool `json:"serializeImagePulls"`
	}
	if err := cmp.Or(kjson.UnmarshalCaseSensitivePreserveInts(data, &c), kjson.UnmarshalCaseSensitivePreserveInts(data, &given)); err != nil {
		return c, err
	}
	if given.Serial == nil {
		c.SerializeImagePulls = c.MaxParallelImagePulls < 2
	}
	c.ContainerRuntimeEndpoint = cmp.Or(c.ContainerRuntimeEndpoint, "unix:///run/containerd/containerd.sock")
	c.CPUManagerPolicy = cmp.Or(c.CPUManagerPolicy, "none")
	c.TopologyManagerPolicy = cmp.Or(c.TopologyManagerPolicy, "none")
	c.TopologyManagerScope = cmp.Or(c.TopologyManagerScope, "container")
	c.MemoryManagerPolicy = cmp.Or(c.MemoryManagerPolicy, "None")
	c.RegistryBurst = cmp.Or(c.RegistryBurst, 10)
	c.ImageMinimumGCAge = cmp.Or(c.ImageMinimumGCAge, Duration{2 * time.Minute})
	return c, nil
}
