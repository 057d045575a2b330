package config

import "stowage.dev/stowage/internal/config/document"

// Settings are the effective values, by duty. As JSON they are flat, under the
// file's field names. See field for how a setting is declared.
type Settings struct {
	General
	CPU
	Resize
	Pulls
	Collection
	Status
	Volumes
	// Warnings has those of the File too.
	Warnings Problems `json:"-"`
	// NodePool is the pool whose settings these are, or "". LoadFor lists all in NodePools.
	NodePool  string   `json:"-"`
	NodePools []string `json:"-"`

	places map[string]document.Position
}

// Mode says whether the agent changes anything.
type Mode string

// The modes. No file can name Off: it is the mode of a duty that neither acts nor undoes.
const (
	Off     Mode = ""
	Enforce Mode = "enforce"
	Observe Mode = "observe"
	Release Mode = "release"
)

// Duty is a part of the agent that can be switched off.
type Duty string

// The duties.
const (
	DutyCPUs    Duty = "cpus"
	DutyResize  Duty = "resize"
	DutyImages  Duty = "images"
	DutyStatus  Duty = "status"
	DutyVolumes Duty = "volumes"
	// DutyScheduling has no settings of its own, and acts where DutyCPUs does.
	DutyScheduling Duty = "scheduling"
)

// General holds the settings that belong to no one duty.
type General struct {
	Mode           Mode   `json:"mode" default:"enforce" oneof:"enforce observe release"`
	DisabledDuties []Duty `json:"disabledDuties" default:"[]" oneof:"cpus resize images status volumes scheduling"`
	// AllowGPUDisruption permits runtime updates and systemd changes where a hook injected GPUs.
	AllowGPUDisruption bool `json:"allowGPUDisruption"`
	// FeatureGates are the file's own, never the kubelet's.
	FeatureGates map[string]bool `json:"featureGates,omitempty" config:"passive"`
}

func (*General) finish(*resolver, bool) {}

// closedGate returns the entry of featureGates that switches a feature off, or "".
// stage is the gate for all features of its maturity, such as AllAlpha, or "".
func (g *General) closedGate(gate, stage string) string {
	for _, name := range []string{gate, stage} {
		if open, ok := g.FeatureGates[name]; ok {
			if open {
				return ""
			}
			return name
		}
	}
	return ""
}

// Duties lists the duties that act.
func (s Settings) Duties() []Duty {
	duties := []Duty{}
	for _, d := range []struct {
		Duty
		enabled bool
	}{
		{DutyCPUs, s.CPU.Enabled},
		{DutyResize, s.Resize.Enabled},
		{DutyImages, s.Pulls.Enabled || s.Collection.Enabled},
		{DutyStatus, s.Status.Enabled},
		{DutyVolumes, s.Volumes.Enabled},
	} {
		if d.enabled {
			duties = append(duties, d.Duty)
		}
	}
	return duties
}
