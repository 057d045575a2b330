// Package api is what the agent and the pull gate tell each other.
//
// The two are upgraded apart, so messages are JSON, fields are only ever added,
// and each side ignores those it does not know. No message holds a credential.
package api

import (
	"strings"
	"time"
)

// DefaultSocket is where an installed gate serves both the CRI and this API.
const DefaultSocket = "/run/stowage/gate.sock"

// The gRPC methods that the gate answers itself.
const (
	MethodStatus  = "/stowage.gate.v1.Gate/Status"
	MethodSetPods = "/stowage.gate.v1.Gate/SetPods"
	MethodHide    = "/stowage.gate.v1.Gate/Hide"
	MethodKeep    = "/stowage.gate.v1.Gate/Keep"
)

// BackgroundHeader is the gRPC metadata key that gives a PullImage the lowest priority.
const BackgroundHeader = "stowage-background"

// CriticalPriority is the lowest priority of a system-critical pod.
const CriticalPriority = 2_000_000_000

// MaxLease caps every lease, so that nothing outlasts a dead agent for long.
const MaxLease = 10 * time.Minute

// Limits say when a pull may start. The zero value limits nothing.
type Limits struct {
	// Parallel is the number of slots on the node; 0 is unlimited.
	Parallel int `json:"parallel"`
	// PerRegistry is the number of slots that one registry may hold; 0 is unlimited.
	PerRegistry int `json:"perRegistry,omitempty"`
	// Registries overrides PerRegistry by host, such as docker.io or localhost:5000.
	Registries map[string]int `json:"registries,omitempty"`
	// QPS is how many pulls may start each second, after Burst at once; 0 is unlimited.
	QPS   int `json:"qps"`
	Burst int `json:"burst"`
	// CriticalSlot adds one slot, beyond the others, for system-critical pods.
	CriticalSlot bool `json:"criticalSlot,omitempty"`
	// SlotTimeout is how long a pull holds its slot; it then runs on without one, unless the runtime is downloading. 0 is for ever.
	SlotTimeout time.Duration `json:"slotTimeoutNanoseconds,omitempty"`
}

// OfRegistry returns how many slots a registry may hold, or 0 for any number.
func (l Limits) OfRegistry(registry string) int {
	if limit, ok := l.Registries[registry]; ok {
		return limit
	}
	return l.PerRegistry
}

// Pods replaces what the gate knows about this node's pods. Keys are pod UIDs as the runtime sees them.
type Pods struct {
	Priorities map[string]int32 `json:"priorities,omitempty"`
	// Deleted pods have their pulls cancelled. A pod that is merely not listed is served.
	Deleted []string      `json:"deleted,omitempty"`
	Lease   time.Duration `json:"leaseNanoseconds"`
}

// Keep replaces the set of images that the gate shows as pinned.
type Keep struct {
	// IDs are image ids as the runtime lists them.
	IDs   []string      `json:"ids,omitempty"`
	Lease time.Duration `json:"leaseNanoseconds"`
	// MaxUsagePercent is the use of the image filesystem at which the pins lapse. The gate measures
	// it at each listing, because the kubelet evicts pods before the agent could hear of disk pressure.
	// 0 means 85, where the kubelet's default eviction threshold lies.
	MaxUsagePercent int `json:"maxUsagePercent,omitempty"`
}

// Registry returns the name under which a host's pulls are counted. Docker Hub has three hosts.
func Registry(host string) string {
	if host = strings.ToLower(host); host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

// HiddenImage is one that the gate shows as absent until the kubelet has pulled it, and so has checked a pod's credentials.
type HiddenImage struct {
	Name string `json:"name"`
	// ID is empty while it is being pulled. Until then the name counts.
	ID string `json:"id,omitempty"`
}

// Hide changes which images are hidden. The gate has stored the change when it answers.
type Hide struct {
	Add  []HiddenImage `json:"add,omitempty"`
	Drop []HiddenImage `json:"drop,omitempty"`
}
