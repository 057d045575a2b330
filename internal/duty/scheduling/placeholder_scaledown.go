package scheduling

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kube"
)

const (
	// emptyTime is how long a node is without workloads before it counts as unwanted. A new one gets its first pods sooner.
	emptyTime = 5 * time.Minute
	// autoscalerPeriod is how long an answer about the autoscaler is kept.
	autoscalerPeriod = time.Minute
	// candidateTime is how long an autoscaler gets to name a candidate. By default it looks again after 5 minutes at a node that it had to keep.
	candidateTime = 15 * time.Minute

	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// scaleDown notices a placeholder that keeps an empty node alive. By default Cluster Autoscaler
// counts DaemonSets' pods as use, and removes no node that is half used.
type scaleDown struct {
	nodeGroups func(context.Context) ([]kube.NodeGroup, error)
	log        *slog.Logger
	// emptySince is zero while the node has a workload.
	emptySince time.Time
	// asked is the last try to get the groups, and read the last that worked. An outage uses up no group's time.
	asked, read time.Time
	// mayShrink has the time until which each group may be the node's own, and about to remove it.
	// Nothing says which group a node is in. One that has been empty is not, and has the zero time.
	mayShrink map[string]time.Time
}

// isBlocked reports whether an autoscaler may remove the node if its placeholder were idle and it
// had the allocatable CPU idle, and will not with those of full.
func (s *scaleDown) isBlocked(ctx context.Context, node *corev1.Node, full sizing, idle int64, others []*corev1.Pod) bool {
	hasWorkload := slices.ContainsFunc(others, func(pod *corev1.Pod) bool {
		return !ofDaemonSet(pod) && pod.Annotations[corev1.MirrorPodAnnotationKey] == ""
	})
	if hasWorkload || node.Annotations[scaleDownDisabled] == "true" {
		s.emptySince = time.Time{}
		maps.DeleteFunc(s.mayShrink, func(_ string, until time.Time) bool { return !until.IsZero() })
		return false
	}
	s.emptySince = cmp.Or(s.emptySince, time.Now())
	return idleMilli <= belowHalf(idle, others) && belowHalf(full.allocatable, others) < full.size &&
		time.Since(s.emptySince) >= emptyTime && s.mayBeRemoved(ctx)
}

// belowHalf returns the largest placeholder that leaves a node less than half requested.
func belowHalf(allocatable int64, others []*corev1.Pod) int64 {
	return (allocatable-1)/2 - requestedCPU(others)
}

// recheck returns the time after which isBlocked may answer otherwise for the same pods, or 0.
func (s *scaleDown) recheck() time.Duration {
	if s.emptySince.IsZero() {
		return 0
	}
	return max(emptyTime-time.Since(s.emptySince), autoscalerPeriod)
}

func (s *scaleDown) mayBeRemoved(ctx context.Context) bool {
	if time.Since(s.asked) >= autoscalerPeriod {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		s.asked = time.Now()
		if groups, err := s.nodeGroups(ctx); err != nil {
			s.log.Warn("Could not read the status of Cluster Autoscaler; will try again", "err", err)
		} else {
			s.follow(groups)
		}
	}
	for _, until := range s.mayShrink {
		if s.read.Before(until) {
			return true
		}
	}
	return false
}

// follow gives each group above its minimum a time to name a candidate, and more for as long as it has one.
func (s *scaleDown) follow(groups []kube.NodeGroup) {
	last := s.mayShrink
	s.mayShrink = map[string]time.Time{}
	for _, group := range groups {
		until, known := last[group.ID]
		switch {
		case group.Size == 0, known && until.IsZero():
			until = time.Time{}
		case group.Size <= group.MinSize:
			continue
		case !known, group.Candidates > 0 && s.read.Before(until):
			until = s.asked.Add(candidateTime)
		}
		s.mayShrink[group.ID] = until
	}
	s.read = s.asked
}
