package status

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/notify"
	"stowage.dev/stowage/internal/report"
)

// want is what the Node should hold.
type want struct {
	// labels maps a key to its value, or to "" when it should be absent.
	labels     map[string]string
	conditions []report.Condition
	// removed are the types of the conditions to take off the Node.
	removed []string
	// declared are the features whose label is to be on the Node.
	declared []report.Feature
	// untaint is set once pods may come.
	untaint bool
	// recheck is the time until the passing of time alone changes the above, or 0.
	recheck time.Duration
}

// decide turns what is posted into what the Node should hold. A feature in
// doubt keeps the label that it has, and gains none, until grace has passed,
// which does not begin before floor.
func decide(p posted, node *corev1.Node, grace time.Duration, floor, now time.Time) want {
	w := want{labels: maps.Clone(p.labels)}
	lasting := func(t timedStatus) bool {
		left := grace - min(now.Sub(t.since), now.Sub(floor))
		if left > 0 {
			w.recheck = notify.Sooner(w.recheck, left)
		}
		return left <= 0
	}
	holds := func(key string, t timedStatus) bool {
		return t.State == report.StateWorking || t.inDoubt() && node.Labels[key] == "true" && !lasting(t)
	}
	for _, f := range report.Features() {
		t := p.features[f]
		w.labels[f.Key()] = ""
		if holds(f.Key(), t) {
			w.labels[f.Key()] = "true"
			w.declared = append(w.declared, f)
		}
		c := report.NewCondition(f.Key(), t.State == report.StateWorking, t.Reason, t.Message)
		if t.State == report.StateUnknown {
			if findCondition(node, f.Key()) != nil && !lasting(t) {
				continue
			}
			c.Status = corev1.ConditionUnknown
		}
		w.conditions = append(w.conditions, c)
	}
	if p.nri.State != "" {
		w.labels[NRILabel] = strconv.FormatBool(holds(NRILabel, p.nri))
	}
	w.conditions = append(w.conditions, p.sortedConditions()...)
	w.untaint = p.conditions[report.ReadyCondition].Status == corev1.ConditionTrue && !p.held
	return w
}

// released returns w with nothing left on the Node but ReadyCondition.
func (w want) released(node *corev1.Node) want {
	silent := want{labels: map[string]string{}, untaint: w.untaint}
	for _, key := range hostLabels() {
		silent.labels[key] = ""
	}
	for _, f := range report.Features() {
		silent.labels[f.Key()] = ""
	}
	silent.conditions = slices.DeleteFunc(w.conditions, func(c report.Condition) bool { return c.Type != report.ReadyCondition })
	for _, c := range node.Status.Conditions {
		if strings.HasPrefix(string(c.Type), report.Prefix) {
			silent.removed = append(silent.removed, string(c.Type))
		}
	}
	return silent
}
