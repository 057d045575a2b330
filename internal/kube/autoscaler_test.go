package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/client-go/rest"
)

// The fields are those of clusterstate/api in Cluster Autoscaler, which leaves out a count of no candidates.
const twoGroups = `time: 2026-05-01 10:00:00.5 +0000 UTC
autoscalerStatus: Running
clusterWide:
  scaleDown: {status: CandidatesPresent, candidates: 2}
nodeGroups:
- name: large
  health:
    status: Healthy
    nodeCounts: {registered: {total: 4, ready: 4}}
    cloudProviderTarget: 5
    minSize: 1
    maxSize: 9
    lastProbeTime: "2026-05-01T10:00:00.5Z"
    lastTransitionTime: "2026-04-01T08:00:00.25Z"
  scaleDown: {status: CandidatesPresent, candidates: 2}
- name: small
  health: {status: Healthy, cloudProviderTarget: 3, minSize: 3, lastTransitionTime: null}
  scaleDown: {status: NoCandidates}
`

func TestNodeGroupsComeFromEveryAutoscaler(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		const item = `{"metadata":{"namespace":%q},"data":{"status":%q}}`
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"ConfigMapList","items":[`+item+`,`+item+`,`+item+`]}`,
			"odd", "ScaleDown: NoCandidates (candidates=0)\n   LastProbeTime: now", "starting", "autoscalerStatus: Initializing", "kube-system", twoGroups)
	}))
	defer server.Close()
	api, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	want := []NodeGroup{{"odd", 1, 0, 1}, {"kube-system/large@2026-04-01T08:00:00.25Z", 5, 1, 2}, {"kube-system/small@", 3, 3, 0}}
	if got, err := api.NodeGroups(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}
