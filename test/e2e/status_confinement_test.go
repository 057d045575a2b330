package e2e

import (
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

const (
	notItsOwn = "only its own node's objects"
	ownLabel  = `{"metadata":{"labels":{"stowage.dev/x":"1"}}}`
)

type request struct{ method, path, body string }

// expectAnswer checks that a request is accepted or, given a refusal, that the
// confinement policy and not RBAC turns it down with those words.
func (n *node) expectAnswer(credentials *rest.Config, r request, refusal string) {
	n.t.Helper()
	client, err := kubernetes.NewForConfig(credentials)
	n.must(err)
	contentType := "application/json"
	if r.method == http.MethodPatch {
		contentType = string(types.StrategicMergePatchType)
	}
	err = client.CoreV1().RESTClient().Verb(r.method).AbsPath(r.path).SetHeader("Content-Type", contentType).Body([]byte(r.body)).Do(n.ctx).Error()
	if refusal == "" && err != nil {
		n.t.Errorf("%v: %v", r, err)
	}
	if refusal != "" && (err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy") || !strings.Contains(err.Error(), refusal)) {
		n.t.Errorf("%v: want a refusal with %q, got: %v", r, refusal, err)
	}
}

func confinement(n *node) {
	cluster := fleet.Cluster{Lab: n.Lab}
	credentials, err := cluster.AddNode(n.ctx, "mine", "v1.37.2", corev1.Taint{Key: "example.com/booting", Effect: "NoSchedule"})
	n.must(err)
	_, err = cluster.AddNode(n.ctx, "theirs", "v1.37.2")
	n.must(err)
	const room = `"capacity":{"cpu":"4"},"allocatable":{"cpu":"4","memory":"1Gi"}`
	n.must(errors.Join(cluster.PatchStatus(n.ctx, "mine", `{"declaredFeatures":["Own"],`+room+`}`), cluster.PatchStatus(n.ctx, "theirs", `{`+room+`}`)))
	n.kubectl("create", "serviceaccount", "default")
	for _, name := range []string{"mine", "theirs"} {
		pod := lab.Pod(name, lab.Container("c", lab.BestEffort()))
		pod.Spec.NodeName = name
		n.must(n.Create(n.ctx, pod))
	}
	n.kubectl("create", "serviceaccount", "default", "-n", lab.Namespace)
	for name, on := range map[string][2]string{"mine": {"mine", "stowage-placeholder"}, "theirs": {"theirs", "stowage-placeholder"}, "agent": {"mine", "stowage"}} {
		pod := lab.Pod(name, lab.Container("c", lab.Guaranteed("10m", "32Mi")))
		pod.Namespace, pod.Spec.NodeName, pod.Labels = lab.Namespace, on[0], map[string]string{"app.kubernetes.io/instance": "other"}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: on[1], UID: "set"}}
		n.must(n.Create(n.ctx, pod))
	}
	const (
		ownPods   = "/api/v1/namespaces/stowage/pods/"
		grow      = `{"spec":{"containers":[{"name":"c","resources":{"requests":{"cpu":"2"},"limits":{"cpu":"2"}}}]}}`
		deferral  = `{"metadata":{"labels":{"kubernetes.io/os":"stowage-kept"}}}`
		nodes     = "/api/v1/nodes/"
		pods      = "/api/v1/namespaces/default/pods/"
		csiNodes  = "/apis/storage.k8s.io/v1/csinodes/"
		count     = `{"spec":{"drivers":[{"name":"` + fleet.Driver + `","allocatable":{"count":3}}]}}`
		podStatus = `{"status":{"conditions":[{"type":"stowage.dev/x","status":"True"}]}}`
		notReady  = `{"key":"node.kubernetes.io/not-ready","effect":"NoSchedule"}`
		spec      = "only remove its start-up taint"
		status    = "only its own conditions"
	)
	patch := func(path, body string) request { return request{http.MethodPatch, path, body} }
	event := func(host string) request {
		return request{http.MethodPost, "/api/v1/namespaces/default/events",
			`{"metadata":{"generateName":"e"},"involvedObject":{"kind":"Node","name":"mine"},"source":{"host":"` + host + `"}}`}
	}
	for _, c := range []struct {
		request
		refusal string
	}{
		{patch(nodes+"mine", ownLabel), ""},
		{patch(nodes+"mine", `{"metadata":{"annotations":{"stowage.dev/x":"1"}}}`), ""},
		{patch(nodes+"mine", `{"spec":{"taints":[`+notReady+`]}}`), ""},
		{patch(csiNodes+"mine", count), ""},
		{patch(pods+"mine/status", podStatus), ""},
		{event("mine"), ""},
		{patch(ownPods+"mine/resize", grow), ""},
		{patch(ownPods+"theirs/resize", grow), notItsOwn},
		{patch(ownPods+"agent/resize", grow), "only its placeholder"},
		{patch(ownPods+"mine/status", deferral), ""},
		{patch(ownPods+"theirs/status", deferral), notItsOwn},
		{patch(ownPods+"agent/status", deferral), "only labels under"},
		{patch(nodes+"mine/status", deferral), "only labels under"},
		{patch(ownPods+"agent/status", `{"metadata":{"labels":{"app.kubernetes.io/instance":null}}}`), "only labels under"},
		{patch(nodes+"mine/status", `{"status":{"capacity":{"stowage.dev/x":"4"},"allocatable":{"stowage.dev/x":"4"}}}`), ""},
		{patch(nodes+"mine/status", `{"status":{"allocatable":{"cpu":"3"}}}`), ""},
		{patch(nodes+"mine/status", `{"status":{"allocatable":{"cpu":"99"}}}`), status},
		{patch(nodes+"mine/status", `{"status":{"allocatable":{"cpu":null}}}`), status},
		{patch(nodes+"mine/status", `{"status":{"allocatable":{"memory":"1Mi"}}}`), status},
		{patch(nodes+"theirs", ownLabel), notItsOwn},
		{patch(nodes+"theirs/status", ownLabel), notItsOwn},
		{patch(csiNodes+"theirs", count), notItsOwn},
		{patch(pods+"theirs/status", podStatus), notItsOwn},
		{event("theirs"), notItsOwn},
		{patch(nodes+"mine", `{"metadata":{"labels":{"zone":"b"}}}`), "only labels under"},
		{patch(nodes+"mine/status", `{"metadata":{"labels":{"kubernetes.io/hostname":null}}}`), "only labels under"},
		{patch(pods+"mine/status", `{"metadata":{"labels":{"app":"web"}}}`), "only labels under"},
		{patch(nodes+"mine", `{"metadata":{"annotations":{"a":"b"}}}`), "only annotations under"},
		{patch(nodes+"mine", `{"metadata":{"finalizers":["example.com/f"]}}`), "finalizers or owners"},
		{patch(nodes+"mine", `{"spec":{"unschedulable":true}}`), spec},
		{patch(nodes+"mine", `{"spec":{"taints":[]}}`), spec},
		{patch(nodes+"mine", `{"spec":{"taints":[`+notReady+`,{"key":"example.com/booting","effect":"NoExecute"}]}}`), spec},
		{patch(nodes+"mine/status", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`), status},
		{patch(nodes+"mine/status", `{"status":{"capacity":{"cpu":"99"}}}`), status},
		{patch(nodes+"mine/status", `{"status":{"declaredFeatures":["Stowage/X"]}}`), status},
	} {
		n.expectAnswer(credentials, c.request, c.refusal)
	}
}
