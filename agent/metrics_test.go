package agent

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

var (
	description = regexp.MustCompile(`fqName: "(\w+)", .*constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}$`)
	labelName   = regexp.MustCompile(`(\w+)(?:="[^"]*")?`)
	// mention is a metric with any labels, in a query or in the manual.
	mention = regexp.MustCompile(`\b((?:stowage|process|go)_\w+)(?:\{([^}]*)\})?`)
	matcher = regexp.MustCompile(`(\w+)(?:(=~?|!=|!~)"([^"]*)")?`)
)

// allMetrics returns the registry of an agent with every duty, and the sorted labels of each metric.
// Those that have no series yet are included.
func allMetrics(t *testing.T) (*prometheus.Registry, map[string][]string) {
	a := newBed(t).unstarted(reserving)
	a.addDuties()
	for _, d := range a.duties.Duties() {
		a.duties.Failures(d.Name())
	}
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		a.metrics.Describe(descs)
	}()
	metrics := map[string][]string{}
	for desc := range descs {
		parts := description.FindStringSubmatch(desc.String())
		labels := []string{}
		for _, label := range labelName.FindAllStringSubmatch(parts[2]+" "+parts[3], -1) {
			labels = append(labels, label[1])
		}
		slices.Sort(labels)
		metrics[parts[1]] = labels
	}
	return a.metrics, metrics
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestMetricsFollowConventionsAndHaveBoundedLabels(t *testing.T) {
	registry, metrics := allMetrics(t)
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("%v %v", problems, err)
	}
	// Each takes its values from a constant, the hardware or the node's CSI drivers.
	bounded := strings.Fields("driver duty feature file hook mode numa_node reason repaired resource result set source state version")
	for name, labels := range metrics {
		if base, counter := strings.CutSuffix(name, "_total"); counter && metrics[base] != nil && strings.HasPrefix(name, "stowage_") {
			t.Errorf("%s and %s are one name in OpenMetrics", name, base)
		}
		for _, label := range labels {
			if !slices.Contains(bounded, label) {
				t.Errorf("%s has the label %s; if its values are bounded, list it here", name, label)
			}
		}
	}
}

func TestAlertsAndDashboardNameRealMetrics(t *testing.T) {
	registry, metrics := allMetrics(t)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[[3]string]bool{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			for _, label := range metric.GetLabel() {
				series[[3]string{family.GetName(), label.GetName(), label.GetValue()}] = true
			}
		}
	}
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		mentions := mention.FindAllStringSubmatch(strings.ReplaceAll(readText(t, "../deploy/chart/files/"+file), `\"`, `"`), -1)
		if len(mentions) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, m := range mentions {
			name := m[1]
			if base := regexp.MustCompile(`_seconds_(bucket|sum|count)$`).ReplaceAllString(name, "_seconds"); metrics[base] == nil {
				t.Errorf("%s names %s, which does not exist", file, name)
			}
			for _, match := range matcher.FindAllStringSubmatch(m[2], -1) {
				if label := match[1]; label != "job" && label != "node" && !series[[3]string{name, label, match[3]}] {
					t.Errorf("%s: %s has no series with %s", file, name, match[0])
				}
			}
		}
	}
}

func TestManualListsEveryMetricAndAlert(t *testing.T) {
	_, metrics := allMetrics(t)
	page := readText(t, "../docs/metrics.md")
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		want := strings.TrimSuffix(name+"{"+strings.Join(metrics[name], ",")+"}", "{}")
		if strings.HasPrefix(name, "stowage_") && !strings.Contains(page, "`"+want+"`") {
			t.Errorf("docs/metrics.md lacks `%s`", want)
		}
	}
	pages, _ := filepath.Glob("../docs/*.md")
	for _, path := range append(pages, "../README.md") {
		for _, m := range mention.FindAllStringSubmatch(readText(t, path), -1) {
			if strings.HasPrefix(m[1], "stowage_") && metrics[m[1]] == nil {
				t.Errorf("%s names %s, which does not exist", path, m[1])
			}
		}
	}
	names := func(pattern, text string) (found []string) {
		for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, m[1])
		}
		return found
	}
	alerts, listed := names(`- alert: (\w+)`, readText(t, "../deploy/chart/files/alerts.yaml")), names("\\| `(Stowage\\w+)` \\|", page)
	if len(alerts) == 0 || !slices.Equal(alerts, listed) {
		t.Errorf("the alerts are %v, but docs/metrics.md lists %v", alerts, listed)
	}
}
