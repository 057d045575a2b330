package grants

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/placement"
)

// ReasonOutranked refuses a pod that would take the room for which another waits.
const ReasonOutranked = "RoomPromised"

// ByTurn orders pods as they get room: by priority, and then by age.
func ByTurn(a, b *corev1.Pod) int {
	priority := func(pod *corev1.Pod) int32 { return *cmp.Or(pod.Spec.Priority, new(int32)) }
	return cmp.Or(cmp.Compare(priority(b), priority(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

// placeInTurn is placeCreated, but a pod that has never run leaves their room to the waiting pods ahead of it.
// One of those that does not fit holds up no other.
func (m *Manager) placeInTurn(p *pod, c *container, wanted placement.Pod) *placement.Refusal {
	if c.Attempt > 0 || p.spec == nil || m.rules.Mode != config.Enforce || slices.ContainsFunc(m.held(p).Grants, holds) {
		return m.placeCreated(p, c, wanted)
	}
	ahead := m.waitingAhead(p)
	ahead = slices.DeleteFunc(ahead, func(other *pod) bool {
		_, err := m.state.Place(m.wanted(other))
		return err != nil
	})
	refusal := m.placeCreated(p, c, wanted)
	for _, other := range ahead {
		m.state.Remove(other.UID)
	}
	if refusal == nil || len(ahead) == 0 {
		return refusal
	}
	if _, err := m.state.Clone().Place(wanted); err != nil {
		return refusal
	}
	return &placement.Refusal{Reason: ReasonOutranked, Message: "the room that is free goes first to a pod of higher priority, or an older one"}
}

func (m *Manager) waitingAhead(p *pod) (ahead []*pod) {
	waits := func(other *pod) bool {
		if other == p || len(other.problems) == 0 || other.spec == nil || slices.ContainsFunc(m.held(other).Grants, holds) {
			return false
		}
		spec := m.spec(other.UID)
		return spec != nil && spec.DeletionTimestamp == nil && !admission.Ended(spec) && ByTurn(spec, p.spec) < 0 &&
			slices.ContainsFunc(slices.Collect(maps.Values(other.problems)), func(problem *Problem) bool { return problem.Kind == Refused })
	}
	for _, other := range m.pods {
		if waits(other) {
			ahead = append(ahead, other)
		}
	}
	if len(ahead) > 0 {
		m.dropEnded() // so that they see the room that p would
	}
	slices.SortFunc(ahead, func(a, b *pod) int { return cmp.Or(ByTurn(a.spec, b.spec), cmp.Compare(a.UID, b.UID)) })
	return ahead
}

// forGood returns refusal, or what the empty machine has against the demand.
func (m *Manager) forGood(refusal *placement.Refusal, wanted placement.Pod) *placement.Refusal {
	empty := m.state.Empty()
	_, err := empty.Place(wanted)
	never, refused := errors.AsType[*placement.Refusal](err)
	if !refused || !m.withheld.IsEmpty() {
		return refusal
	}
	never.Never = true
	never.Message += fmt.Sprintf("; that is with the machine empty, so it can never fit here, where the largest grant is %d CPUs", empty.LargestGrant())
	return never
}
