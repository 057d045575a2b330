package config

import (
	"maps"
	"regexp"
	"slices"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// Pulls holds the limits of the pull gate.
type Pulls struct {
	Enabled             bool `json:"-"`
	SerializeImagePulls bool `json:"serializeImagePulls" default:"true" config:"kubelet,zeroacts"`
	// MaxParallelImagePulls is 0 when unset.
	MaxParallelImagePulls int `json:"maxParallelImagePulls,omitempty" min:"1" config:"kubelet"`
	// RegistryPullQPS is 0 for no limit.
	RegistryPullQPS int `json:"registryPullQPS" default:"5" min:"0" config:"kubelet,zeroacts"`
	RegistryBurst   int `json:"registryBurst" default:"10" min:"0" config:"kubelet,zerounset"`

	// MaxParallelImagePullsPerRegistry limits each registry, and MaxParallelImagePullsByRegistry
	// those that it names instead. 0 is no limit.
	MaxParallelImagePullsPerRegistry int            `json:"maxParallelImagePullsPerRegistry" min:"0"`
	MaxParallelImagePullsByRegistry  map[string]int `json:"maxParallelImagePullsByRegistry,omitempty" min:"0"`
	// CriticalImagePullSlot adds a slot that only system-critical pods may take.
	CriticalImagePullSlot bool `json:"criticalImagePullSlot"`
	// ImagePullSlotTimeout is how long a pull holds its slot, or 0 for as long as it runs.
	ImagePullSlotTimeout Duration `json:"imagePullSlotTimeout" default:"10m" min:"0" config:"zeroacts"`
}

// registryHost matches what begins an image name. Without a dot or a port, a word there is a Docker Hub user.
var registryHost = regexp.MustCompile(`^(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|\[[0-9a-f:]+\])(:\d+)?$|^[a-z0-9-]+:\d+$`)

// Parallel returns how many pulls may run at once, or 0 for any number.
func (p Pulls) Parallel() int {
	if p.SerializeImagePulls {
		return 1
	}
	return p.MaxParallelImagePulls
}

func (p *Pulls) finish(r *resolver, set bool) {
	p.Enabled = set && r.acts(DutyImages)
	written := p.MaxParallelImagePullsByRegistry
	if written != nil {
		p.MaxParallelImagePullsByRegistry = map[string]int{}
	}
	for _, host := range slices.Sorted(maps.Keys(written)) {
		at, registry := []string{"maxParallelImagePullsByRegistry." + host}, gateapi.Registry(host)
		switch other, twice := p.MaxParallelImagePullsByRegistry[registry]; {
		case !registryHost.MatchString(host):
			r.refuse(at, "%.60q is not a registry; write the lower-case host that image names begin with, such as docker.io or registry.example:5000", host)
		case twice && other != written[host]:
			r.refuse(at, "Docker Hub's hosts share one limit, and another of them has %d; keep only docker.io", other)
		}
		p.MaxParallelImagePullsByRegistry[registry] = written[host]
	}
	const serial, parallel = "serializeImagePulls", "maxParallelImagePulls"
	// The two fields say one thing, so the one in the file overrules the kubelet's other.
	switch {
	case r.isSet(serial) && r.isSet(parallel):
		if p.SerializeImagePulls && p.MaxParallelImagePulls > 1 {
			r.refuse([]string{parallel, serial}, "%d conflicts with serializeImagePulls: true; set serializeImagePulls to false, or remove one of the two", p.MaxParallelImagePulls)
		}
	case r.isSet(parallel):
		p.SerializeImagePulls = p.MaxParallelImagePulls < 2
	case r.isSet(serial) && p.SerializeImagePulls != (p.MaxParallelImagePulls < 2):
		p.MaxParallelImagePulls = 0
	}
}
