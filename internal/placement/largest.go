package placement

import "errors"

// Empty returns the same machine and policy with nothing held.
func (s *State) Empty() *State {
	return &State{rules: s.rules, pods: map[string]*record{}, pinned: ledger{used: make(amounts, len(s.allocatable))}}
}

// LargestGrant returns the most CPUs that one more container could get, such that it could get fewer too.
// Under restricted a larger one may fit where a smaller does not, and does not count.
func (s *State) LargestGrant() (largest int) {
	trial := s.Clone()
	for size := 1; size <= s.grantable.Difference(s.held).Len(); size++ {
		_, err := trial.Place(Pod{Containers: []Container{{CPUs: size}}})
		if refusal, refused := errors.AsType[*Refusal](err); !refused {
			trial.Remove("")
			largest = size
		} else if refusal.Reason != ReasonSMT {
			break
		}
	}
	return largest
}
