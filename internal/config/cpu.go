package config

import "stowage.dev/stowage/internal/placement"

// CPU holds the settings of reservation and placement.
type CPU struct {
	Enabled bool `json:"-"`

	CPUManagerPolicy        string     `json:"cpuManagerPolicy" default:"none" oneof:"none static" off:"none" config:"kubelet"`
	CPUManagerPolicyOptions CPUOptions `json:"cpuManagerPolicyOptions" default:"{}" config:"kubelet"`

	ReservedSystemCPUs CPUList   `json:"reservedSystemCPUs" config:"kubelet,zerounset"`
	KubeReserved       Resources `json:"kubeReserved,omitempty" config:"kubelet"`
	SystemReserved     Resources `json:"systemReserved,omitempty" config:"kubelet"`

	TopologyManagerPolicy        placement.TopologyPolicy `json:"topologyManagerPolicy" default:"none" oneof:"none best-effort restricted single-numa-node" off:"none" config:"kubelet"`
	TopologyManagerScope         string                   `json:"topologyManagerScope" default:"container" oneof:"container pod" off:"container" config:"kubelet"`
	TopologyManagerPolicyOptions TopologyOptions          `json:"topologyManagerPolicyOptions" default:"{}" config:"kubelet"`

	MemoryManagerPolicy string              `json:"memoryManagerPolicy" default:"None" oneof:"None Static" off:"None" config:"kubelet"`
	ReservedMemory      []MemoryReservation `json:"reservedMemory,omitempty" config:"kubelet"`

	// These are read only to warn when reservedMemory differs from what the kubelet keeps back.
	EvictionHard                 map[string]string `json:"evictionHard,omitempty" config:"kubelet,passive"`
	MergeDefaultEvictionSettings bool              `json:"mergeDefaultEvictionSettings,omitempty" config:"kubelet,passive"`

	// PlacementTimeout is how long a refused pod waits before it is evicted; 0 is for ever.
	PlacementTimeout            Duration `json:"placementTimeout" default:"5m" min:"0"`
	SpreadPodsAcrossNUMANodes   bool     `json:"spreadPodsAcrossNUMANodes"`
	ExclusiveCPUsFromIsolated   bool     `json:"exclusiveCPUsFromIsolated"`
	MinSharedCPUs               int      `json:"minSharedCPUs" default:"1" min:"1" max:"8192"`
	AllowResizeMove             bool     `json:"allowResizeMove"`
	CPUPartitions               bool     `json:"cpuPartitions" default:"true" config:"passive"`
	AllowBurstableExclusiveCPUs bool     `json:"allowBurstableExclusiveCPUs" config:"passive"`
	AllowIsolatedCPUs           bool     `json:"allowIsolatedCPUs" config:"passive"`

	AllowQuietCPUs        bool `json:"allowQuietCPUs" config:"passive"`
	AllowCPUPowerSettings bool `json:"allowCPUPowerSettings" config:"passive"`
	ConfineHostServices   bool `json:"confineHostServices"`
	// GuardTimeout is how long containers that are due a grant wait for an absent agent; 0 installs no guard.
	GuardTimeout Duration `json:"guardTimeout" default:"2m" min:"0" config:"passive"`

	// Migration asks for the kubelet's static policies, or gives them back, on MaxParallelMigrations nodes at a time.
	Migration             string `json:"migration" default:"none" oneof:"none takeOver handBack" off:"none" config:"passive"`
	MaxParallelMigrations int    `json:"maxParallelMigrations" default:"2" min:"1" max:"100" config:"passive"`

	// reservedBy is whose list or quantities the reservation fields hold.
	reservedBy Source
}

// Static reports whether the policy grants exclusive CPUs.
func (c CPU) Static() bool { return c.CPUManagerPolicy == "static" }

func (c *CPU) finish(r *resolver, set bool) {
	c.Enabled = set && r.acts(DutyCPUs)
	c.finishReservation(r)
	c.finishOptions(r)
	c.finishMemory(r)
}
