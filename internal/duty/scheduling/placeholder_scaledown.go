package scheduling

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// emptyTime is how long a node is without workloads before it counts as unwanted. A new one gets its first pods sooner.
	emptyTime = 5 * time.Minute
	// autoscalerPeriod is how long an answer about the autoscaler is kept.
	autoscalerPeriod = time.Minute
)

// scaleDown notices a placeholder that keeps an empty node alive. By default Cluster Autoscaler
// counts DaemonSets' pods as use, and removes no node that is half used.
type scaleDown struct {
	hasAutoscaler func(context.Context) (bool, error)
	log           *slog.Logger
	// emptySince is zero while the node has a workload.
	emptySince time.Time
	asked      time.Time
	autoscaled bool
}

// isBlocked reports whether an autoscaler would remove the node if its placeholder were idle and it
// had the allocatable CPU idle, and will not with those of full.
func (s *scaleDown) isBlocked(ctx context.Context, full sizing, idle int64, others []*corev1.Pod) bool {
	if slices.ContainsFunc(others, func(pod *corev1.Pod) bool {
		return !ofDaemonSet(pod) && pod.Annotations[corev1.MirrorPodAnnotationKey] == ""
	}) {
		s.emptySince = time.Time{}
		return false
	}
	s.emptySince = cmp.Or(s.emptySince, time.Now())
	return idleMilli <= belowHalf(idle, others) && belowHalf(full.allocatable, others) < full.size &&
		time.Since(s.emptySince) >= emptyTime && s.isAutoscaled(ctx)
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

func (s *scaleDown) isAutoscaled(ctx context.Context) bool {
	if time.Since(s.asked) >= autoscalerPeriod {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		s.asked = time.Now()
		if found, err := s.hasAutoscaler(ctx); err != nil {
			s.log.Warn("Could not learn whether Cluster Autoscaler runs; will try again", "err", err)
		} else {
			s.autoscaled = found
		}
	}
	return s.autoscaled
}
