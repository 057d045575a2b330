package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/internal/report"
)

const declaredPrefix = "Stowage/"

// The reasons of DeclaredCondition.
const (
	reasonWritten     = "Written"
	reasonPolicy      = "AdmissionPolicy"
	reasonKubelet     = "KubeletOverwrites"
	reasonDropped     = "FieldDropped"
	reasonOverwritten = "Overwritten"
)

// declarer decides whether entries in status.declaredFeatures would last, and
// stops for good once it has seen that they do not.
type declarer struct {
	// written are the entries that the Node last held as wanted.
	written []string
	// gaveUp is reasonDropped, reasonOverwritten or empty.
	gaveUp string
	// subject is what was learned from. A new Node or kubelet gets a new try.
	subject string
}

// plan returns the whole list to write, or nil to leave the field alone.
func (d *declarer) plan(node *corev1.Node, features []report.Feature) (*[]string, report.Condition) {
	if subject := string(node.UID) + node.Status.NodeInfo.KubeletVersion; subject != d.subject {
		*d = declarer{subject: subject}
	}
	ours, others := splitDeclared(node)
	if kubeletOverwrites(node, others) {
		if len(ours) > 0 {
			return nil, report.NewCondition(report.DeclaredCondition, true, reasonPolicy, "An admission policy copies the working features into status.declaredFeatures.")
		}
		return nil, report.NewCondition(report.DeclaredCondition, false, reasonKubelet,
			"The kubelet replaces status.declaredFeatures, so the agent leaves it alone. Use the labels, or the chart value declaredFeaturesPolicy.enabled.")
	}
	if d.gaveUp == "" && len(d.written) > 0 && len(ours) == 0 {
		d.gaveUp = reasonOverwritten
	}
	switch d.gaveUp {
	case reasonDropped:
		return nil, report.NewCondition(report.DeclaredCondition, false, d.gaveUp, "The API server does not keep status.declaredFeatures. Use the labels.")
	case reasonOverwritten:
		return nil, report.NewCondition(report.DeclaredCondition, false, d.gaveUp, "Another writer replaced status.declaredFeatures, so the agent leaves it alone. Use the labels.")
	}
	list := append([]string{}, others...)
	for _, f := range features {
		list = append(list, declaredName(f))
	}
	slices.Sort(list)
	if slices.Equal(list, node.Status.DeclaredFeatures) {
		d.written = ours
	}
	return &list, report.NewCondition(report.DeclaredCondition, true, reasonWritten, "The agent writes the features to status.declaredFeatures.")
}

// wrote learns from the API server's answer to a write of list.
func (d *declarer) wrote(list []string, answer *corev1.Node) {
	d.written, _ = splitDeclared(answer)
	if len(list) > 0 && len(answer.Status.DeclaredFeatures) == 0 {
		d.gaveUp = reasonDropped
	}
}

func splitDeclared(node *corev1.Node) (ours, others []string) {
	for _, name := range node.Status.DeclaredFeatures {
		if strings.HasPrefix(name, declaredPrefix) {
			ours = append(ours, name)
		} else {
			others = append(others, name)
		}
	}
	return ours, others
}

// kubeletOverwrites reports whether the kubelet assigns the field on each pass.
// From 1.37 it always does. In 1.35 and 1.36 that depends on a feature gate, and
// shows in names without a slash, which are the kubelet's own.
func kubeletOverwrites(node *corev1.Node, others []string) bool {
	v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	if err == nil && v.AtLeast(version.MajorMinor(1, 37)) {
		return true
	}
	if err == nil && v.LessThan(version.MajorMinor(1, 35)) {
		return false
	}
	return slices.ContainsFunc(others, func(name string) bool { return !strings.Contains(name, "/") })
}

// declaredName is the feature's entry in status.declaredFeatures. The chart's
// MutatingAdmissionPolicy holds the same table.
func declaredName(f report.Feature) string {
	return declaredPrefix + map[report.Feature]string{
		report.StrictReservation: "StrictReservation",
		report.ExclusiveCPUs:     "ExclusiveCPUs",
		report.CPUPartitions:     "CPUPartitions",
		report.ExclusiveResize:   "ExclusiveCPUResize",
		report.MemoryPinning:     "MemoryPinning",
		report.NUMAAlignment:     "NUMAAlignment",
		report.PullLimit:         "PullLimit",
		report.ImageAgeing:       "ImageAgeing",
		report.LiveVolumeLimits:  "LiveVolumeLimits",
	}[f]
}
