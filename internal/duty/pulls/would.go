package pulls

import (
	"slices"
	"time"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/settings"
)

// would returns what enforcing would change, in words that complete "It would". running is nil if no gate answers.
func (d *Duty) would(s *settings.Snapshot, running *gateapi.Status, obstacle *obstacleCache) []string {
	var g gateSituation
	defer func() { d.obstacle.Store(&g.obstacle) }()
	if s.Mode != config.Observe {
		return nil
	}
	g = gateSituation{requested: d.requested(s), answers: running != nil, byAgent: d.installer.byAgent()}
	g.otherVersion = g.answers && running.Version != d.Version
	if g.requested && !g.answers {
		g.obstacle = obstacle.get(d.HostRoot, s)
	}
	return g.would(s)
}

// obstacleCache inspects the host once for each snapshot, and again after a minute.
type obstacleCache struct {
	snapshot *settings.Snapshot
	at       time.Time
	err      error
}

func (c *obstacleCache) get(root string, s *settings.Snapshot) error {
	if c.snapshot != s || time.Since(c.at) > time.Minute {
		*c = obstacleCache{s, time.Now(), install.Obstacle(root, s.Kubelet)}
	}
	return c.err
}

// gateSituation is what the installer would find.
type gateSituation struct {
	requested, answers, byAgent, otherVersion bool
	obstacle                                  error
}

func (g gateSituation) would(s *settings.Snapshot) (would []string) {
	switch {
	case slices.Contains(s.Config.DisabledDuties, config.DutyImages):
		return nil
	case g.obstacle != nil:
		return []string{"install no pull gate, and so limit no pull: " + g.obstacle.Error()}
	case g.requested && g.otherVersion:
		would = append(would, "upgrade the pull gate, without a restart of the kubelet")
	case g.requested && !g.answers:
		would = append(would, "install the pull gate, which restarts the kubelet once")
	case !g.requested && g.byAgent:
		return []string{"remove the pull gate, which restarts the kubelet once"}
	}
	switch {
	case !s.Config.Pulls.Enabled:
		return would
	case !g.requested && !g.answers:
		return []string{"limit no pull, since this node has no pull gate; set the chart value pullGate.install=auto"}
	}
	return append(would, "limit pulls to "+describeLimits(gate.LimitsOf(s.Config.Pulls)))
}
