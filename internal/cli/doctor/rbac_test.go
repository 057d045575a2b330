package doctor

import (
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAgentRightsAreTheCharts(t *testing.T) {
	manifest, err := os.ReadFile("../../../deploy/stowage.yaml")
	must(t, err)
	var granted, checked []string
	for document := range strings.SplitSeq(string(manifest), "\n---") {
		var role struct {
			Kind     string
			Metadata struct{ Name string }
			Rules    []struct{ APIGroups, Resources, ResourceNames, Verbs []string }
		}
		must(t, yaml.Unmarshal([]byte(document), &role))
		if role.Kind != "ClusterRole" || role.Metadata.Name != "stowage" {
			continue
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					granted = append(granted, strings.Join(slices.Concat([]string{verb, resource}, rule.APIGroups, rule.ResourceNames), " "))
				}
			}
		}
	}
	// No duty fails without these.
	checked = append(checked, "get clusterrolebindings rbac.authorization.k8s.io stowage-all-pods", "get jobs batch")
	for _, r := range slices.Concat(agentRights, nodePodsRights) {
		for verb := range strings.FieldsSeq(r.verbs) {
			checked = append(checked, strings.TrimSuffix(strings.Join([]string{verb, r.resource, r.group, r.name}, " "), " "))
		}
	}
	slices.Sort(granted)
	slices.Sort(checked)
	if !slices.Equal(granted, checked) {
		t.Errorf("the chart grants\n%q\nand agentRights has\n%q", granted, checked)
	}
}
