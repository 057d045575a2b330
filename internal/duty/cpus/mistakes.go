package cpus

import (
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/workload"
)

// warnOfMistakes gives a pod one Event for each annotation that is ignored.
func (d *Duty) warnOfMistakes() {
	if d.Grants.ViewOf("").Rules.Mode != config.Enforce {
		return
	}
	warned := map[string]bool{}
	for _, pod := range d.Pods.List() {
		for _, mistake := range workload.Mistyped(pod) {
			key := string(pod.UID) + mistake
			if warned[key] = true; !d.warned[key] {
				d.Events.Pod(pod.Namespace, pod.Name, pod.UID, corev1.EventTypeWarning, "InvalidAnnotation", mistake)
			}
		}
	}
	d.warned = warned
}
