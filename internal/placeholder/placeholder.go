// Package placeholder is the process of the placeholder pod in a cluster that is too old for the allocatable policy.
//
// A restarted kubelet admits that pod at its last size, and fails younger pods if it then has less to offer. The agent
// takes the pod out of the way where that would happen. Without an agent nobody can tell, so the pod goes by itself.
package placeholder

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
)

const (
	// StartMilli is the size that the chart gives the pod, in thousandths of a CPU.
	StartMilli = 200
	// RestartPeriod is the pause between two tries while a kubelet restarts. It is well
	// within the second that a new one waits before it lists its pods.
	RestartPeriod = 250 * time.Millisecond

	// agentTimeout is the time in which an agent must answer to be trusted with that.
	agentTimeout = time.Second
	evictTimeout = 15 * time.Second
	// searchPeriod is the pause between two searches for the next kubelet. It is rareSearch where none was ever found.
	searchPeriod = time.Second
	rareSearch   = time.Minute
)

// Process waits for the kubelet to end.
type Process struct {
	// Root holds the host's proc.
	Root fs.FS
	// SizeFile holds the pod's present CPU request, in thousandths.
	SizeFile string
	// AgentHealth is the URL of the agent's liveness probe.
	AgentHealth string
	// Evict removes the pod at once.
	Evict func(context.Context) error
	Log   *slog.Logger
}

// Run returns when ctx ends, or once the pod is evicted.
func (p Process) Run(ctx context.Context) {
	for restarts := false; ctx.Err() == nil; {
		if pid, found := kubelet.LivePID(p.Root); found {
			restarts = kubelet.AwaitExit(ctx, pid)
		}
		if !restarts {
			notify.Sleep(ctx, rareSearch)
			continue
		}
		if p.isLarge() {
			if cause := p.askAgent(ctx); cause != nil && ctx.Err() == nil {
				p.Log.Info("The kubelet has ended and no agent answers, so the placeholder makes way for a small one", "cause", cause)
				p.evict(ctx)
				return
			}
		}
		notify.Sleep(ctx, searchPeriod)
	}
}

func (p Process) isLarge() bool {
	text, _ := os.ReadFile(p.SizeFile)
	milli, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return err != nil || milli > StartMilli
}

func (p Process) askAgent(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, p.AgentHealth, nil)
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if _ = answer.Body.Close(); answer.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", p.AgentHealth, answer.Status)
	}
	return nil
}

// evict keeps trying, since a kubelet admits no pod before the API server is back.
func (p Process) evict(ctx context.Context) {
	for first := true; ; first = false {
		limited, cancel := context.WithTimeout(ctx, evictTimeout)
		err := p.Evict(limited)
		if cancel(); err == nil || !notify.Sleep(ctx, RestartPeriod) {
			return
		}
		if first {
			p.Log.Warn("Could not evict the placeholder; will try again", "err", err)
		}
	}
}
