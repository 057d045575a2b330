package workload

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// asksByName reports whether some container asks for exclusive CPUs with an annotation of its own.
func asksByName(annotations map[string]string) bool {
	for key, value := range annotations {
		if strings.HasPrefix(key, ContainerCPUsPrefix) && annotated(value, true) {
			return true
		}
	}
	return false
}

// WithAnnotations returns the sandbox with those of its pod's annotations that Stowage reads.
func (s Sandbox) WithAnnotations(all map[string]string) Sandbox {
	if s.AsksByName = s.QoS == Burstable && asksByName(all); s.MayPin() {
		s.Annotations = OwnAnnotations(all)
	}
	return s
}

// MayPin reports whether a container of the pod could be due a grant.
func (p Pod) MayPin() bool { return p.QoS == Guaranteed || p.AsksByName }

// Mistyped returns a sentence for each of a pod's annotations that is ignored for its value or its container's name.
func Mistyped(pod *corev1.Pod) (mistakes []string) {
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		value, want := pod.Annotations[key], ""
		name, ofContainer := strings.CutPrefix(key, ContainerCPUsPrefix)
		switch {
		case ofContainer && !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool { return c.Name == name }):
			mistakes = append(mistakes, fmt.Sprintf("The annotation %s is ignored, since the pod has no container of that name.", key))
		case ofContainer || slices.Contains([]string{ExclusiveCPUsAnnotation, FixedCPUsAnnotation, QuietCPUsAnnotation, IsolatedCPUsAnnotation}, key):
			if _, err := strconv.ParseBool(value); err != nil {
				want = `"true" or "false"`
			}
		case key == WakeLatencyAnnotation:
			if _, ok := wakeLatency(value); !ok {
				want = "a number of microseconds"
			}
		case key == GovernorAnnotation && !governorName.MatchString(value):
			want = "a governor's name, such as performance"
		}
		if want != "" {
			mistakes = append(mistakes, fmt.Sprintf("The annotation %s is ignored, since its value is %.40q; write %s.", key, value, want))
		}
	}
	return mistakes
}

// AsksByName reports whether a container of a Burstable pod, with these limits in the runtime, asks for exclusive CPUs.
// A kubelet may set no quota at all, which then says nothing of the limit.
func (r Resources) AsksByName(annotations map[string]string, container string) bool {
	return annotated(annotations[ContainerCPUsPrefix+container], true) && (r.Quota <= 0 || r.Quota == int64(r.WholeCPUs())*int64(r.Period))
}

// PlacedAs returns Guaranteed for any pod that may be pinned, and else its class.
func (p Pod) PlacedAs() QoS {
	if p.MayPin() {
		return Guaranteed
	}
	return p.QoS
}
