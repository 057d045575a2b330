package cgroup

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

var granted = workload.Pod{UID: "g", QoS: workload.Guaranteed}

// stalling is a rig that also has a Guaranteed pod without a grant and a Burstable pod.
// Its systemd holds the calls for one unit until release is called.
type stalling struct {
	*rig
	systemd *nodetest.Systemd
	// neighbour and burstablePod are slices, with a scope each.
	neighbour, burstablePod string
	release                 func()
}

func scopeIn(slice string) string {
	return filepath.Join(slice, "cri-containerd-"+strings.TrimSuffix(filepath.Base(slice), ".slice")+".scope")
}

// newStalling returns with a call in flight that gives the pool 2-7 to the unit that pick names.
func newStalling(t *testing.T, pick func(*stalling) string) *stalling {
	s := &stalling{rig: newRig(t)}
	s.systemd = nodetest.NewSystemd(s.kernel)
	s.Writer = NewWriter(s.tree.WithFiles(s.kernel), s.systemd)
	s.neighbour = s.tree.PodDir(workload.Pod{UID: "n", QoS: workload.Guaranteed})
	s.burstablePod = s.tree.PodDir(workload.Pod{UID: "b", QoS: workload.Burstable})
	for _, dir := range []string{s.neighbour, scopeIn(s.neighbour), s.burstablePod, scopeIn(s.burstablePod)} {
		s.kernel.Mkdir(dir)
	}
	s.mustApply("0-7", "1-7", "")
	held, answer := context.WithCancel(t.Context())
	s.systemd.Delay.Set(func(unit string) {
		if unit == filepath.Base(pick(s)) {
			<-held.Done()
		}
	})
	s.release = answer
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := s.Apply(ctx, layoutOf("0-7", "2-7", "")); err != nil {
		t.Fatal(err)
	}
	return s
}

// hook has the second that the stock limit leaves.
func (s *stalling) hook(pool, grant string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	began := time.Now()
	err := s.ApplyFor(ctx, granted, layoutOf("0-7", pool, grant))
	return time.Since(began), err
}

// forbid fails the test if a shared process ever gets one of cpus.
func (s *stalling) forbid(cpus string) {
	s.kernel.OnWrite(func(dir string, effective func(string) cpuset.Set) {
		for _, scope := range []string{s.pause, scopeIn(s.neighbour), scopeIn(s.burstablePod)} {
			if got := effective(scope); got.Overlaps(list(cpus)) {
				s.t.Errorf("after a write to %s, %s runs on %s", filepath.Base(dir), filepath.Base(scope), got)
			}
		}
	})
}

func TestOldValueInFlightReachesNoProcess(t *testing.T) {
	for name, tc := range map[string]struct {
		unit func(*stalling) string
		wait time.Duration
	}{
		"another pod's call is not waited for": {func(s *stalling) string { return s.neighbour }, 0},
		"a class's call is, briefly":           {func(s *stalling) string { return s.burstable }, time.Second / 4},
		"and so is the pod's own":              {func(s *stalling) string { return s.slice }, time.Second / 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStalling(t, tc.unit)
				time.Sleep(2 * systemd.CallTimeout)
				if s.SystemdError() == nil {
					t.Error("the silence is not reported")
				}
				if took, err := s.hook("4-7", "2-3"); err != nil || took != tc.wait {
					t.Errorf("the hook returned %v after %s", err, took)
				}
				s.forbid("2-3")
				s.answer()
				s.mustApply("0-7", "4-7", "2-3")
				if got := s.systemd.AllowedCPUs(filepath.Base(s.neighbour)).String(); got != "4-7" || s.SystemdError() != nil {
					t.Errorf("systemd ends with %s, and the error %v", got, s.SystemdError())
				}
				for _, dir := range []string{scopeIn(s.neighbour), s.burstablePod} {
					if own := s.cpusOf(dir); !own.IsEmpty() && own.String() != "0-15" {
						t.Errorf("%s keeps the set %s", filepath.Base(dir), own)
					}
				}
			})
		})
	}
}

func TestGrantThatACallInFlightWouldBreakIsNotConfirmed(t *testing.T) {
	for name, tc := range map[string]struct {
		unit        func(*stalling) string
		pool, grant string
	}{
		"its slice would lack it":             {func(s *stalling) string { return s.slice }, "2-7", "0-1"},
		"a class would get its whole old set": {func(s *stalling) string { return s.burstable }, "0-1", "2-7"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStalling(t, tc.unit)
				if _, err := s.hook(tc.pool, tc.grant); !Concerns(err, "g") || Concerns(err, "n") {
					t.Errorf("with the call in flight: %v", err)
				}
				time.AfterFunc(time.Second/2, s.release)
				if took, err := s.hook(tc.pool, tc.grant); err != nil || took != time.Second/2 {
					t.Errorf("with an answer in time: %v after %s", err, took)
				}
				s.expect(s.app, tc.grant)
			})
		})
	}
}

func TestChangeOfAnotherPropertyBringsNoOldCpusetBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The stalled call keeps the neighbour's in the queue.
		s := newStalling(t, func(s *stalling) string { return s.slice })
		if _, err := s.hook("4-7", "2-3"); err != nil {
			t.Fatal(err)
		}
		s.forbid("2-3")
		s.kernel.Put(s.neighbour, "cpu.weight", "1")
		s.kernel.Put(s.neighbour, "memory.max", "max")
		err := s.Set(t.Context(), s.tree.Group(s.neighbour), WeightValue(7), Unit{})
		if told := s.systemd.Recorded(filepath.Base(s.neighbour), systemd.CPUWeight).Number; err != nil || told != 7 {
			t.Errorf("systemd has the weight %d: %v", told, err)
		}
		s.answer()
	})
}

func TestNewAgentLetsPodsInheritThatTheLastOneNarrowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalling(t, func(s *stalling) string { return s.burstable })
		if _, err := s.hook("4-7", "2-3"); err != nil || s.cpusOf(s.burstablePod).String() != "4-7" {
			t.Fatalf("the pod has %s: %v", s.cpusOf(s.burstablePod), err)
		}
		s.answer()
		s.Writer = NewWriter(s.tree.WithFiles(s.kernel), s.systemd)
		s.mustApply("0-7", "0-7", "")
		s.expect(scopeIn(s.burstablePod), "0-7")
	})
}

// answer returns when systemd has worked off its calls.
func (s *stalling) answer() {
	s.release()
	synctest.Wait()
}

// A call about such a pod could land late, together with an old value on its class.
func TestNewAgentLeavesBurstablePodsThatInherit(t *testing.T) {
	r := newRig(t)
	pod := r.tree.PodDir(workload.Pod{UID: "b", QoS: workload.Burstable})
	r.kernel.Mkdir(pod)
	r.mustApply("0-7", "1-7", "")
	r.mustApply("0-7", "4-7", "2-3")
	if r.expect(pod, "4-7"); !r.cpusOf(pod).IsEmpty() {
		t.Errorf("the pod has the set %s", r.cpusOf(pod))
	}
}
