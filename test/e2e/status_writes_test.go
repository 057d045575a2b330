package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k8stopologyawareschedwg/podfingerprint"

	nodestatus "stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

func TestStatusRestartWritesNothing(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(exclusiveFile))
	n.shows(guestNode, exclusiveLabel, "true")
	// The Node may still show an earlier test's settings.
	status, err := n.Report(n.ctx)
	n.must(err)
	for feature, state := range status.Published.Features {
		n.shows(guestNode, conditionPath(feature.Key(), "reason"), state.Reason)
	}
	for _, c := range status.Published.Conditions {
		n.shows(guestNode, conditionPath(c.Type, "reason"), c.Reason)
	}
	n.must(n.KillAgent(n.ctx))
	// Absence can only be shown by waiting: here for thrice the start jitter.
	time.Sleep(3 * nodestatus.DefaultSettings().StartJitter)
	metrics, err := n.AgentGet(n.ctx, "/metrics")
	n.must(err)
	writes := regexp.MustCompile(`(?m)^stowage_status_writes_total.*$`).FindAllString(metrics, -1)
	if len(writes) != 3 || slices.ContainsFunc(writes, func(line string) bool { return !strings.HasSuffix(line, " 0") }) {
		t.Errorf("after a restart: %q", writes)
	}
}

func TestStatusTopologyFollowsGrants(t *testing.T) {
	onlyInFull(t)
	n := use(t)
	n.install(settings(exclusiveFile + "\ntopologyManagerPolicy: single-numa-node"))
	crd, err := fleet.TopologyCRD(n.ctx, n.Store)
	n.must(err)
	n.kubectl("apply", "-f", crd)
	n.deleteLater("-f", crd)
	const object, free = "noderesourcetopology/" + lab.NodeName, `{.zones[*].resources[?(@.name=="cpu")].available}`
	n.shows(object, free+` {.attributes[?(@.name=="topologyManagerPolicy")].value}`, "2 4 4 4 single-numa-node")
	n.step("with a grant", func(n *node) {
		n.start(lab.Pod("pinned", lab.Container("c", lab.Guaranteed("3", "64Mi"))))
		n.shows(object, free, "2 1 4 4")
		// The scheduler plugin computes this from the running pods of the node.
		running := podfingerprint.NewFingerprint(0)
		for pod := range strings.FieldsSeq(n.kubectl("get", "pods", "-A", "--field-selector=status.phase=Running", "-o", "jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {end}")) {
			namespace, name, _ := strings.Cut(pod, "/")
			n.must(running.Add(namespace, name))
		}
		n.shows(object, `{.attributes[?(@.name=="nodeTopologyPodsFingerprint")].value}`, running.Sign())
	})
	n.shows(object, free, "2 4 4 4")
}
