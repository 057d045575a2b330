package report

import (
	"fmt"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// Pulls says whether the kubelet's image pulls are limited.
type Pulls struct {
	// Enforced is true while they pass the gate under the configured limits.
	Enforced bool   `json:"enforced"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	// KubeletLines is what to put in the kubelet's own file where its pulls do not pass the gate.
	KubeletLines []string `json:"kubeletLines,omitempty"`
	// Obstacle says, in the mode observe, why a gate that the settings need could not be installed.
	Obstacle string `json:"obstacle,omitempty"`
	// Gate is absent when none answers.
	Gate *Gate `json:"gate,omitempty"`
}

// Gate is the pull gate of a node.
type Gate struct {
	Version  string         `json:"version"`
	Upstream string         `json:"upstream"`
	Limits   gateapi.Limits `json:"limits"`
	Running  int            `json:"running"`
	Waiting  int            `json:"waiting"`
}

func (p Pulls) describe(t *text) {
	if p.Message == "" {
		return
	}
	t.line("Pulls", p.Message)
	if g := p.Gate; g != nil {
		t.line("", fmt.Sprintf("gate %s in front of %s: %d running, %d waiting", g.Version, g.Upstream, g.Running, g.Waiting))
	}
}
