package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/test/lab/parts"
)

const monitoringFiles = "../../deploy/chart/files/"

// promtool runs with its input on /dev/stdin.
func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	store, err := parts.Open()
	if err != nil {
		t.Fatal(err)
	}
	program, err := store.Promtool(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func decodeFile[T any](t *testing.T, path string) (value T) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestMetricsDashboardQueriesParse(t *testing.T) {
	onlyInFull(t)
	dashboard := decodeFile[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, monitoringFiles+"dashboard.json")
	var rules []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expr := strings.NewReplacer("$__rate_interval", "1m", "$node", ".*").Replace(target.Expr)
			rules = append(rules, fmt.Sprintf("{record: query%d, expr: %q}", len(rules), expr))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	promtool(t, "groups: [{name: dashboard, rules: ["+strings.Join(rules, ",")+"]}]", "check", "rules", "/dev/stdin")
}

// Each alert gets an hour of a node with its fault, beside a node without it.
func TestMetricsAlertsFireOnTheirFaultAlone(t *testing.T) {
	onlyInFull(t)
	type series struct{ name, labels, well, ill string }
	const zero, one, rising = "0x60", "1x60", "0+60x60"
	enforcing := series{"stowage_mode", `mode="enforce"`, one, one}
	observing := series{"stowage_mode", `mode="enforce"`, zero, one}
	const hooks = "stowage_hook_duration_seconds_bucket"
	faults := map[string][]series{
		"StowageNotScraped":         nil,
		"StowageAgentDown":          {{"up", "", one, zero}},
		"StowageNotReady":           {{"stowage_ready", "", "1x55 0x5", zero}},
		"StowageFeatureFailing":     {{"stowage_feature_failing", "", zero, one}},
		"StowageDutyCrashing":       {{"stowage_duty_failures_total", "", "0x50 1x10", "0x50 3x10"}},
		"StowageHooksSlow":          {{hooks, `le="1"`, rising, "0+54x60"}, {hooks, `le="2"`, rising, rising}, {hooks, `le="+Inf"`, rising, rising}},
		"StowageContainersUnplaced": {{"stowage_unplaced_containers", "", one, one}, observing},
		"StowageExclusiveCPUsLost":  {{"stowage_placement_events_total", `reason="ExclusiveCPUsLost"`, one, "0x50 1x10"}, enforcing},
		"StowageDriftUnrepaired":    {{"stowage_drifted_files", "", one, one}, observing},
		"StowageGrantsDisturbed":    {{"stowage_grant_involuntary_switches_total", "", "0+600x60", "0+60000x60"}, {"stowage_cpus", `set="exclusive"`, "2x60", "2x60"}},
		"StowagePullsWaiting":       {{"stowage_gate_longest_wait_seconds", "", "300x60", rising}},
		"StowageStatusStale":        {{"stowage_status_stale", "", zero, one}},
	}
	path, err := filepath.Abs(monitoringFiles + "alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var cases []string
	for _, rule := range decodeFile[struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}](t, path).Groups[0].Rules {
		fault, known := faults[rule.Alert]
		if !known {
			t.Errorf("%s has no case here", rule.Alert)
		}
		var inputs []map[string]string
		want := "{}"
		if fault != nil {
			want, fault = `{node="ill"}`, append(fault, series{"up", `extra="1"`, one, one})
		}
		for _, s := range fault {
			for node, values := range map[string]string{"well": s.well, "ill": s.ill} {
				name := fmt.Sprintf(`%s{job="stowage",instance=%[2]q,node=%[2]q,%s}`, s.name, node, s.labels)
				inputs = append(inputs, map[string]string{"series": name, "values": values})
			}
		}
		encoded, err := json.Marshal(inputs)
		if err != nil {
			t.Fatal(err)
		}
		want = strings.Replace(want, "{", `{alertname="`+rule.Alert+`",`, 1)
		cases = append(cases, fmt.Sprintf(`{interval: 1m, input_series: %s, promql_expr_test: [{eval_time: 60m,
  expr: 'count by (alertname, node) (ALERTS{alertstate="firing"})', exp_samples: [{labels: '%s', value: 1}]}]}`, encoded, want))
	}
	promtool(t, fmt.Sprintf("{rule_files: [%q], tests: [%s]}", path, strings.Join(cases, ",")), "test", "rules", "/dev/stdin")
}
