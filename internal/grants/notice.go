package grants

import (
	"fmt"
	"slices"
	"time"

	"stowage.dev/stowage/internal/placement"
	"stowage.dev/stowage/internal/workload"
)

// Kind says what happened. It is the reason of the Event, where there is one.
type Kind string

// The kinds of notice.
const (
	Granted       Kind = "CPUsGranted"
	Released      Kind = "CPUsReleased"
	Moved         Kind = "CPUsMoved"
	Displaced     Kind = "GrantInvalid"
	Lost          Kind = "ExclusiveCPUsLost"
	Unlocated     Kind = "DeviceLocalityUnknown"
	Refused       Kind = "PlacementRefused"
	ResizeRefused Kind = "ResizeRefused"
	Shortfall     Kind = "PlacementShortfall"
)

// Notice is something that the owner of a pod or node may want to know. Each comes once.
type Notice struct {
	Kind      Kind
	Pod       workload.Pod
	Container string
	Message   string
	// Observed is true when it only tells what would be done.
	Observed bool
}

// Problem is a demand that is not met: Refused, ResizeRefused or Shortfall.
type Problem struct {
	Kind Kind
	// Reason and Message are the latest refusal's.
	Reason, Message string
	// Never is true if no room could appear for it on this machine.
	Never bool
	// Since and Last are when this demand was first and last refused.
	Since, Last time.Time
	demand      placement.Container
}

// problemLife is how long a refusal stands without the kubelet asking again.
// It outlasts the kubelet's longest back-off.
const problemLife = 6 * time.Minute

// resizeProblemLife is shorter, since no hook tells of a resize that was taken back.
const resizeProblemLife = 90 * time.Second

// recordProblem records a refusal. The same demand refused again makes no new notice.
func (m *Manager) recordProblem(p *pod, kind Kind, demand placement.Container, refusal *placement.Refusal) {
	now := m.now()
	problem := p.problems[demand.Name]
	if problem != nil && problem.Kind == ResizeRefused && kind == Shortfall && p.containers[demand.Name].State == workload.Running {
		return // both stand, and the resize is the news
	}
	repeated := problem != nil && problem.Kind == kind &&
		problem.demand.CPUs == demand.CPUs && slices.Equal(problem.demand.Memory, demand.Memory)
	if !repeated {
		problem = &Problem{Kind: kind, Since: now, demand: demand}
		p.problems[demand.Name] = problem
	}
	problem.Reason, problem.Message, problem.Never, problem.Last = refusal.Reason, refusal.Message, refusal.Never, now
	if repeated {
		return
	}
	message := "waits for room: " + refusal.Error()
	if refusal.Never {
		message = "needs another node or a smaller size: " + refusal.Error()
	} else if kind != Refused {
		message = fmt.Sprintf("stays on %s: %s", describe(m.held(p).Grant(demand.Name)), refusal)
	}
	m.notify(Notice{Kind: kind, Pod: p.Pod, Container: demand.Name, Message: message})
}

func (p *pod) expireProblems(now time.Time) {
	for name, problem := range p.problems {
		age := now.Sub(problem.Last)
		if age > problemLife || problem.Kind == ResizeRefused && age > resizeProblemLife {
			delete(p.problems, name)
		}
	}
}

// forgetProblems makes each problem news again, since one that was only observed made no Event.
func (p *pod) forgetProblems() {
	clear(p.problems)
	for _, c := range p.containers {
		c.displaced = false
	}
}
