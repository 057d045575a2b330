package cluster

import (
	"strings"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/report"
)

func TestTrialSumsUpTheNodesThatObserve(t *testing.T) {
	observing := report.Status{Node: "a", Mode: "observe"}
	observing.Ready = true
	observing.CPUs.GrantsThrough = "CRI"
	observing.CPUs.Trial = []report.GrantChange{
		{Pod: "shop/db", Container: "c", CPUs: cpuset.Range(2, 3)},
		{Pod: "shop/cache", Container: "c", From: cpuset.Of(0), CPUs: cpuset.Of(4)},
		{Pod: "shop/large", Container: "c", Lacks: "no room"},
	}
	enforcing := observing
	enforcing.Node, enforcing.Mode = "b", "enforce"
	images := report.Images{Images: make([]report.Image, 3)}
	images.Images[0].Tags, images.Images[0].Remove = []string{"old:1"}, true
	images.Images[1].ID, images.Images[1].Remove = "sha256:1", true
	images.Images[2].Tags = []string{"kept:1"}

	trial := Trial{Unanswered: []Unanswered{{"c", "no agent"}}}
	trial.add(observing, images)
	trial.add(enforcing, images)
	var got strings.Builder
	const want = `Nodes that observe: 1 of 3
Containers that would get a grant: 1
  shop/db/c on a: CPUs 2-3
Containers that would move: 1
  shop/cache/c on a: CPUs 4 from CPUs 0
Containers that would fall short: 1
  shop/large/c on a: CPUs shared; no room
Images that would go: 2
  old:1 on a
  sha256:1 on a
Nodes that cannot comply: 1
  a: the runtime offers no NRI, so grants would come late and none could be refused
Nodes that did not answer: 1
  c: no agent
`
	if err := trial.Write(&got); err != nil || got.String() != want {
		t.Errorf("got (%v):\n%s\nwant:\n%s", err, got.String(), want)
	}
}
