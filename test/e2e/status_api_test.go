package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	topologyv1alpha2 "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/internal/config"
	nodestatus "stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/duty/volumes"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/fleet"
)

// The guest has one version of the kubelet and is one node. These scenarios need
// others, so they run the agent's publishers here, with the chart's credentials.
func TestStatusOnTheAPIServer(t *testing.T) {
	cluster, err := fleet.Start(t.Context(), "config.startupTaintKey=example.com/booting")
	if err != nil {
		t.Fatal(err)
	}
	n := &node{Lab: cluster.Lab, t: t, ctx: t.Context(), logsKept: new(bool)}
	n.cleanup(func(context.Context) error { return cluster.Close() })
	n.step("confinement", confinement)
	n.step("evictions", confinedEvictions)
	n.step("evictions of their own pods", ownEvictions)
	n.step("declared features on an older kubelet", declaredByTheAgent)
	n.step("volume counts", volumeCountsOnTheAPI)
	n.step("resource topology", resourceTopology)
	n.step("declared features by policy", declaredByThePolicy)
	n.step("turns to migrate", migrationTurns)
	n.step("requests by policy", roomPolicy)
	n.step("allocatable by policy", allocatablePolicy)
	n.step("a placeholder's end", statusPolicy)
}

// startAgent adds a Node and runs its agent until the test ends.
func (n *node) startAgent(name, kubeletVersion string, counts volumes.Settings, taints ...corev1.Taint) *fleet.Agent {
	n.t.Helper()
	credentials, err := fleet.Cluster{Lab: n.Lab}.AddNode(n.ctx, name, kubeletVersion, taints...)
	n.must(err)
	status := nodestatus.DefaultSettings()
	status.StartJitter = 0
	agent, err := fleet.NewAgent(credentials, name, status, counts, slog.New(slog.NewTextHandler(n.t.Output(), nil)))
	n.must(err)
	agent.PostHealthy(report.ExclusiveCPUs)
	var running sync.WaitGroup
	running.Go(func() { agent.Run(n.ctx) })
	n.t.Cleanup(running.Wait)
	return agent
}

// shows waits until `kubectl get` prints want for a JSONPath.
func (n *node) shows(object, path, want string) {
	n.t.Helper()
	n.eventually(object+" "+path, func() error {
		got, err := n.Kubectl(n.ctx, append([]string{"get", "-o", "jsonpath=" + path}, strings.Fields(object)...)...)
		if err == nil && got != want {
			err = fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

func conditionPath(conditionType, field string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type=="%s")].%s}`, conditionType, field)
}

const declaredPath = "{.status.declaredFeatures[*]}"

func declaredByTheAgent(n *node) {
	taints := []corev1.Taint{{Key: nodestatus.DefaultSettings().StartupTaint, Effect: "NoSchedule"}, {Key: "other", Effect: "NoSchedule"}}
	agent := n.startAgent("old", "v1.34.3", volumes.Settings{}, taints...)
	n.shows("node/old", declaredPath, "Stowage/ExclusiveCPUs")
	n.shows("node/old", `{.spec.taints[?(@.key!="node.kubernetes.io/not-ready")].key}`, "other")
	n.must(fleet.Cluster{Lab: n.Lab}.PatchStatus(n.ctx, "old", `{"declaredFeatures":["Acme/Fast","Stowage/ExclusiveCPUs","Zed"]}`))
	agent.PostHealthy(report.StrictReservation, report.NUMAAlignment)
	n.shows("node/old", declaredPath, "Acme/Fast Stowage/NUMAAlignment Stowage/StrictReservation Zed")
	n.shows("node/old", conditionPath(report.DeclaredCondition, "reason"), "Written")
}

// declaredByThePolicy holds the policy's table of names to the agent's.
func declaredByThePolicy(n *node) {
	cluster := fleet.Cluster{Lab: n.Lab}
	counts := volumes.Settings{Mode: config.Enforce, Period: time.Minute, Drivers: []volumes.DriverSettings{{Name: fleet.Driver}}}
	all := report.Features()
	n.startAgent("written", "v1.34.3", counts).PostHealthy(all[:len(all)-1]...)
	agent := n.startAgent("new", "v1.37.2", counts)
	agent.PostHealthy(all[:len(all)-1]...)
	var written string
	n.eventually("every feature in the list", func() (err error) {
		if written, err = n.Kubectl(n.ctx, "get", "node/written", "-o", "jsonpath="+declaredPath); len(strings.Fields(written)) != len(all) {
			return fmt.Errorf("the list is %q: %w", written, err)
		}
		return nil
	})
	n.shows("node/new", conditionPath(report.DeclaredCondition, "reason")+declaredPath, "KubeletOverwrites")

	n.must(cluster.InstallChart(n.ctx, "declaredFeaturesPolicy.enabled=true"))
	n.eventually("the policy to add to a kubelet's list", func() error {
		if err := cluster.PatchStatus(n.ctx, "new", `{"declaredFeatures":["Aa","Zz"]}`); err != nil {
			return err
		}
		got, err := n.Kubectl(n.ctx, "get", "node/new", "-o", "jsonpath="+declaredPath)
		if got != "Aa "+written+" Zz" {
			return fmt.Errorf("the list is %q: %w", got, err)
		}
		return nil
	})
	agent.PostHealthy()
	n.shows("node/new", declaredPath, "Aa Stowage/LiveVolumeLimits Zz")
}

func volumeCountsOnTheAPI(n *node) {
	const count = "{.spec.drivers[0].allocatable.count}"
	slots := &volumes.Slots{Total: 28, Interfaces: true, Disks: true}
	agent := n.startAgent("disks", "v1.37.2", volumes.Settings{
		Mode: config.Enforce, Period: time.Hour, Drivers: []volumes.DriverSettings{{Name: fleet.Driver, Slots: slots}},
	})
	n.shows("csinode/disks", count, "26")
	agent.Interfaces.Store(3)
	n.shows("csinode/disks", count, "24")
	agent.Interfaces.Store(40)
	n.shows("csinode/disks", count, "0")
	n.shows("node/disks", conditionPath(report.VolumeCountsCondition, "message"), fleet.Driver+"=0")
	agent.Limit.Store(int32(volumes.Unlimited))
	agent.Keeper.Configure(volumes.Settings{Mode: config.Release})
	n.shows("csinode/disks", count+"{.metadata.annotations}", "")
}

func resourceTopology(n *node) {
	agent := n.startAgent("numa", "v1.37.2", volumes.Settings{})
	agent.PostFree(60)
	reason := conditionPath(report.TopologyCondition, "reason")
	n.shows("node/numa", reason, "NoCRD")
	crd, err := fleet.TopologyCRD(n.ctx, n.Store)
	n.must(err)
	n.kubectl("apply", "-f", crd)
	n.shows("node/numa", reason, "Written")

	var object topologyv1alpha2.NodeResourceTopology
	n.must(json.Unmarshal([]byte(n.kubectl("get", "noderesourcetopology/numa", "-o", "json")), &object))
	if zone := object.Zones[0]; zone.Name != "node-0" || zone.Resources[0].Available.Value() != 60 || zone.Costs[1].Value != 21 || object.Generation != 1 {
		n.t.Errorf("the scheduler would read %+v", object)
	}
	agent.PostFree(56)
	n.shows("noderesourcetopology/numa", "{.zones[0].resources[0].available} {.metadata.generation}", "56 2")

	credentials, err := fleet.Cluster{Lab: n.Lab}.AddNode(n.ctx, "neighbour", "v1.37.2")
	n.must(err)
	n.expectAnswer(credentials, request{http.MethodDelete, "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies/numa", "{}"}, notItsOwn)

	n.kubectl("patch", "noderesourcetopology/numa", "--type=merge", "--field-manager=nfd", "-p", `{"zones":[]}`)
	n.shows("node/numa", reason, "OtherWriter")
	n.kubectl("delete", "noderesourcetopology/numa", "--wait=false")
	n.shows("noderesourcetopology/numa", "{.zones[0].resources[0].available}", "56")
}
