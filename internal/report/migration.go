package report

import (
	"cmp"
	"fmt"
	"strings"
)

// The control socket serves a Migration at the first two routes. The third answers once the agent
// acts on the settings of the kubelet that starts next.
const (
	TakeOverRoute      = "/migration/takeover"
	HandBackRoute      = "/migration/handback"
	ExpectKubeletRoute = "/migration/expect"
)

// Migration is the answer to `stowage migrate --dry-run`.
type Migration struct {
	// Changes are to the kubelet, in order. There are none where there is nothing to do.
	Changes []string `json:"changes"`
	// Grants change hands as they are.
	Grants    []KeptGrant `json:"grants"`
	Obstacles []string    `json:"obstacles"`
}

// Describe returns the plan for a terminal.
func (m Migration) Describe() string {
	var lines []string
	for _, change := range m.Changes {
		lines = append(lines, "Would      "+change)
	}
	for _, g := range m.Grants {
		lines = append(lines, fmt.Sprintf("Keeps      %s/%s: CPUs %s, memory nodes %s", g.Pod, g.Container, cmp.Or(g.CPUs.String(), "shared"), cmp.Or(g.Mems.String(), "any")))
	}
	for _, obstacle := range m.Obstacles {
		lines = append(lines, "Obstacle   "+obstacle)
	}
	return cmp.Or(strings.Join(lines, "\n"), "There is nothing to do.")
}
