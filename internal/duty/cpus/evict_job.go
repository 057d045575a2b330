package cpus

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/kube"
)

// neverStartedExit is the code that the kubelet gives a container which it can no longer start.
const neverStartedExit = 137

// ignoresEvictions reports whether a Job with those rules spares its backoffLimit
// when a pod that has not started is evicted. The first rule that matches decides.
func ignoresEvictions(rules []kube.FailureRule) bool {
	for _, rule := range rules {
		ignores := rule.Action == "Ignore"
		if slices.ContainsFunc(rule.OnPodConditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
		}) {
			return ignores
		}
		if codes := rule.OnExitCodes; codes != nil && !ignores && slices.Contains(codes.Values, neverStartedExit) == (codes.Operator == "In") {
			return false
		}
	}
	return false
}
