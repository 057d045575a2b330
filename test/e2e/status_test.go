package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	nodestatus "stowage.dev/stowage/internal/duty/status"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
)

const (
	guestNode      = "node/" + lab.NodeName
	exclusiveFile  = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-1"
	exclusiveLabel = `{.metadata.labels.stowage\.dev/exclusive-cpus}`
)

func TestStatusFeatures(t *testing.T) {
	n := use(t)
	n.install(settings(exclusiveFile))
	n.step("the scheduler places a pod by a feature label", func(n *node) {
		n.shows(guestNode, conditionPath(report.ReservedCondition, "reason")+" "+conditionPath(report.ReservedCondition, "message"), "StowageConfiguration 0-1")
		n.create(selecting("placed"))
		n.shows("pod/placed", "{.spec.nodeName}", lab.NodeName)
	})
	n.step("the start-up taint goes", func(n *node) {
		n.kubectl("taint", "node", lab.NodeName, nodestatus.DefaultSettings().StartupTaint+":NoSchedule")
		n.shows(guestNode, "{.spec.taints}", "")
	})
	n.step("the agent's token is refused on another Node", func(n *node) {
		n.must(n.Apply(n.ctx, "{apiVersion: v1, kind: Node, metadata: {name: elsewhere}}"))
		n.deleteLater("node/elsewhere")
		agent, err := n.AgentProcess(n.ctx)
		n.must(err)
		credentials := rest.AnonymousClientConfig(n.REST)
		credentials.BearerToken = n.read(fmt.Sprintf("/proc/%d/root/var/run/secrets/kubernetes.io/serviceaccount/token", agent.PID))
		n.expectAnswer(credentials, request{http.MethodPatch, "/api/v1/nodes/" + lab.NodeName, "{}"}, "")
		n.expectAnswer(credentials, request{http.MethodPatch, "/api/v1/nodes/elsewhere", ownLabel}, notItsOwn)
	})
	n.step("declared features last only with the policy", func(n *node) {
		reason := conditionPath(report.DeclaredCondition, "reason")
		n.shows(guestNode, reason, "KubeletOverwrites")
		own := strings.Fields(n.kubectl("get", guestNode, "-o", "jsonpath="+declaredPath))
		n.install(settings(exclusiveFile), "declaredFeaturesPolicy.enabled=true")
		n.eventually("the policy to act on a write", func() error {
			if _, err := n.Kubectl(n.ctx, "patch", guestNode, "--subresource=status", "-p", "{}"); err != nil {
				return err
			}
			if got, err := n.Kubectl(n.ctx, "get", guestNode, "-o", "jsonpath="+reason); got != "AdmissionPolicy" {
				return errors.Join(errors.New(got), err)
			}
			return nil
		})
		// Only the kubelet moves this time, and each of its writes replaces the list.
		heartbeat := "jsonpath=" + conditionPath("Ready", "lastHeartbeatTime")
		before := n.kubectl("get", guestNode, "-o", heartbeat)
		n.eventually("a write by the kubelet", func() error {
			if now, err := n.Kubectl(n.ctx, "get", guestNode, "-o", heartbeat); err != nil || now == before {
				return errors.Join(errors.New("none yet"), err)
			}
			return nil
		})
		want := slices.Sorted(slices.Values(append(own, "Stowage/CPUPartitions", "Stowage/ExclusiveCPUResize", "Stowage/ExclusiveCPUs")))
		if got := n.kubectl("get", guestNode, "-o", "jsonpath="+declaredPath); got != strings.Join(want, " ") {
			n.t.Errorf("the list is %q, want %q", got, want)
		}
	})

	n.install("")
	n.step("the scheduler holds the pod once the feature is withdrawn", func(n *node) {
		n.shows(guestNode, exclusiveLabel, "")
		n.create(selecting("held"))
		n.unschedulable("held", "node affinity/selector")
	})
	n.step("every documented path has a value by default", func(n *node) {
		for _, feature := range report.Features() {
			n.shows(guestNode, conditionPath(feature.Key(), "status")+conditionPath(feature.Key(), "reason"), "FalseSwitchedOff")
		}
		for conditionType, reason := range map[string]string{
			report.ReadyCondition: "Ready", report.VolumeCountsCondition: "NoDriver", report.TopologyCondition: "NoCRD",
			report.ExcessAllocatableCondition: "AllocatableFits", report.DeclaredCondition: "KubeletOverwrites",
			report.ReservedCondition: "NothingReserved",
		} {
			n.shows(guestNode, conditionPath(conditionType, "reason"), reason)
		}
		for label, want := range map[string]string{"numa-nodes": "4", "smt": "true", "cgroup-version": "2", "nri": "true", "cache-allocation": "false"} {
			n.shows(guestNode, `{.metadata.labels.stowage\.dev/`+label+"}", want)
		}
	})
}

// selecting returns a pod for the scheduler that needs exclusive CPUs and more than two NUMA nodes.
func selecting(name string) *corev1.Pod {
	pod := lab.Pod(name, lab.Container("c", lab.BestEffort()))
	pod.Spec.NodeName = ""
	pod.Spec.NodeSelector = map[string]string{report.ExclusiveCPUs.Key(): "true"}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: nodestatus.NUMANodesLabel, Operator: corev1.NodeSelectorOpGt, Values: []string{"2"}}},
		}}},
	}}
	return pod
}

// unschedulable waits until the scheduler holds a pod with these words.
func (n *node) unschedulable(pod, words string) {
	n.t.Helper()
	n.eventually("the scheduler to hold "+pod, func() error {
		got, err := n.Kubectl(n.ctx, "get", "pod", pod, "-o", "jsonpath="+conditionPath("PodScheduled", "status")+" "+conditionPath("PodScheduled", "message"))
		if err == nil && !strings.Contains(got, words) {
			err = fmt.Errorf("PodScheduled is %q", got)
		}
		return err
	})
}

// deleteLater runs kubectl delete when the test ends.
func (n *node) deleteLater(args ...string) {
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Kubectl(ctx, append([]string{"delete", "--ignore-not-found", "--timeout=2m"}, args...)...)
		return err
	})
}
