package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

func confinedEvictions(n *node) {
	const (
		namespace = "evictions"
		notItsPod = "may evict only its own node's pods"
		hasRun    = "may evict only a pod of which no container has run"
	)
	cluster := fleet.Cluster{Lab: n.Lab}
	agent, err := cluster.AddNode(n.ctx, "evicting", "v1.37.2")
	n.must(err)
	nodeless, err := cluster.Token(n.ctx, nil)
	n.must(err)
	_, err = n.Client.CoreV1().Namespaces().Create(n.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	n.must(err)
	_, err = n.Client.CoreV1().ServiceAccounts(namespace).Create(n.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	n.must(err)
	for name, nodeName := range map[string]string{"here": "evicting", "there": "other", "unscheduled": ""} {
		pod := lab.Pod(name, lab.Container("c", lab.BestEffort()))
		pod.Namespace, pod.Spec.NodeName = namespace, nodeName
		_, err := n.Client.CoreV1().Pods(namespace).Create(n.ctx, pod, metav1.CreateOptions{})
		n.must(err)
	}

	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	refused := []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError"}}}}
	for name, status := range map[string]corev1.PodStatus{
		"refused":     {Phase: corev1.PodPending, ContainerStatuses: refused},
		"running":     {Phase: corev1.PodRunning},
		"lookalike":   {Phase: corev1.PodRunning},
		"initialized": {Phase: corev1.PodPending, ContainerStatuses: refused, InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", State: ended}}},
		"rebooted":    {Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{Name: "c", State: refused[0].State, LastTerminationState: ended}}},
	} {
		pod := lab.Pod(name, lab.Container("c", lab.BestEffort()))
		pod.Namespace, pod.Spec.NodeName, pod.Spec.InitContainers = namespace, "evicting", []corev1.Container{lab.Container("init", lab.BestEffort())}
		if name == "lookalike" {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "stowage-placeholder", UID: "set"}}
		}
		n.must(n.Create(n.ctx, pod))
		pod.Status = status
		_, err := n.Client.CoreV1().Pods(namespace).UpdateStatus(n.ctx, pod, metav1.UpdateOptions{})
		n.must(err)
	}

	marked := map[string]string{kube.EvictionLabel: "true"}
	for _, c := range []struct {
		who     *rest.Config
		pod     string
		labels  map[string]string
		refusal string
	}{
		{agent, "there", marked, notItsPod},
		{agent, "unscheduled", marked, notItsPod},
		{nodeless, "unscheduled", marked, notItsPod},
		{agent, "there", nil, "must have the label"},
		{agent, "running", marked, hasRun},
		{agent, "lookalike", marked, hasRun},
		{agent, "initialized", marked, hasRun},
		{agent, "rebooted", marked, hasRun},
		{agent, "here", marked, ""},
		{agent, "refused", marked, ""},
		{n.REST, "running", nil, ""},
		{n.REST, "there", nil, ""}, // a drain
		{n.REST, "there", marked, ""},
	} {
		n.expectEviction(c.who, metav1.ObjectMeta{Namespace: namespace, Name: c.pod, Labels: c.labels}, c.refusal)
	}
}

// ownEvictions covers an agent that is being replaced.
func ownEvictions(n *node) {
	cluster, tokens := fleet.Cluster{Lab: n.Lab}, map[string]*rest.Config{}
	for _, name := range []string{"staying", "replaced"} {
		pod := lab.Pod(name, lab.Container("c", lab.BestEffort()))
		pod.Namespace, pod.Spec.NodeName, pod.Spec.ServiceAccountName = lab.Namespace, "evicting", lab.Release
		n.must(n.Create(n.ctx, pod))
		pod.Status.Phase = corev1.PodRunning
		_, err := n.Client.CoreV1().Pods(lab.Namespace).UpdateStatus(n.ctx, pod, metav1.UpdateOptions{})
		n.must(err)
		tokens[name], err = cluster.TokenOf(n.ctx, lab.Release, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: name})
		n.must(err)
	}
	n.must(n.Client.CoreV1().Pods(lab.Namespace).Delete(n.ctx, "replaced", *metav1.NewDeleteOptions(3600)))
	for _, c := range [][3]string{
		{"replaced", "replaced", ""},
		{"staying", "replaced", "may evict only a pod of which"},
		{"staying", "staying", "may evict only a pod of which"},
	} {
		n.expectEviction(tokens[c[0]], metav1.ObjectMeta{Namespace: lab.Namespace, Name: c[1], Labels: map[string]string{kube.EvictionLabel: "true"}}, c[2])
	}
}

// expectEviction checks that one is accepted or, given a refusal, turned down with those words.
func (n *node) expectEviction(who *rest.Config, eviction metav1.ObjectMeta, refusal string) {
	n.t.Helper()
	api, err := kube.New(who)
	n.must(err)
	// The API server's own cache of pods lags a little. A dry run can be repeated.
	n.must(lab.Wait(n.ctx, fmt.Sprintf("the eviction of %s to get %q", eviction.Name, refusal), func(ctx context.Context) error {
		err := api.Evict(ctx, &policyv1.Eviction{ObjectMeta: eviction, DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}})
		switch {
		case refusal == "":
			return err
		case err == nil:
			return errors.New("it was accepted")
		case strings.Contains(err.Error(), refusal):
			return nil
		}
		return err
	}))
}
