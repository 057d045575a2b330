package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/report"
)

// fakeCluster is an API server. Each node's agent is named after it, and its name says how it behaves.
type fakeCluster struct {
	nodes    []corev1.Node
	requests atomic.Int32
}

// add takes conditions as "type status reason message".
func (c *fakeCluster) add(name string, conditions ...string) {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, condition := range conditions {
		f := strings.SplitN(condition+" ", " ", 4)
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(f[0]), Status: corev1.ConditionStatus(f[1]), Reason: f[2], Message: strings.TrimSpace(f[3]),
		})
	}
	c.nodes = append(c.nodes, node)
}

// start returns a kubeconfig whose contexts are named after their namespaces: default, the current one, and shop.
func (c *fakeCluster) start(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/nodes", c.listNodes)
	mux.HandleFunc("/api/v1/pods", listAgents)
	mux.HandleFunc("/api/v1/namespaces/elsewhere/pods", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	mux.HandleFunc("/api/v1/namespaces/shop/pods", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items": [{"metadata": {"name": "db"}}]}`)
	})
	mux.HandleFunc("/api/v1/namespaces/shop/pods/db", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"spec": {"nodeName": "fit"}}`) })
	mux.HandleFunc("/api/v1/namespaces/shop/pods/big", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status": {"conditions": [{"type": "PodScheduled", "message": "Insufficient cpu\u001b"}]}}`)
	})
	mux.HandleFunc("/api/v1/namespaces/stowage/pods/{agent}/{stream}", serveAgent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return writeFile(t, fmt.Sprintf(`{current-context: default, clusters: [{name: c, cluster: {server: %q}}],
contexts: [{name: default, context: {cluster: c}}, {name: shop, context: {cluster: c, namespace: shop}}]}`, server.URL))
}

func (c *fakeCluster) listNodes(w http.ResponseWriter, r *http.Request) {
	from, _ := strconv.Atoi(r.FormValue("continue"))
	list := corev1.NodeList{Items: c.nodes[from:]}
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 && limit < len(list.Items) {
		list.Items, list.Continue = list.Items[:limit], strconv.Itoa(from+limit)
	}
	_ = json.NewEncoder(w).Encode(list)
}

// listAgents puts a pod that only has the agents' label first.
func listAgents(w http.ResponseWriter, r *http.Request) {
	const running = `"status": {"containerStatuses": [{"name": "stowage", "state": {"running": {}}}]}`
	items := `{"metadata": {"name": "lookalike"}, ` + running + `}`
	if node := strings.TrimPrefix(r.FormValue("fieldSelector"), "spec.nodeName="); node != "gone" {
		items += fmt.Sprintf(`, {"metadata": {"namespace": "stowage", "name": %q, "ownerReferences": [{"kind": "DaemonSet", "controller": true}]},
"spec": {"hostPID": true}, %s}`, node, running)
	}
	fmt.Fprintf(w, `{"items": [%s]}`, items)
}

func serveAgent(w http.ResponseWriter, r *http.Request) {
	agent := r.PathValue("agent")
	if agent == "locked" {
		http.Error(w, `{"apiVersion": "v1", "kind": "Status", "reason": "Forbidden", "message": "you cannot `+r.PathValue("stream")+`"}`, http.StatusForbidden)
		return
	}
	conn, err := (&websocket.Upgrader{Subprotocols: []string{"v4.channel.k8s.io"}}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	send := func(messages ...string) {
		for _, message := range messages {
			_ = conn.WriteMessage(websocket.BinaryMessage, []byte(message))
		}
	}
	const metrics = "stowage_free_cpus{numa_node=\"0\"} 5\nstowage_free_cpus{numa_node=\"1\"} 7\n" +
		"stowage_largest_grant_cpus 7\nstowage_waiting_pods 1\n" +
		"stowage_gate_up 1\nstowage_gate_current_pulls{state=\"running\"} 2\n" +
		"stowage_gate_current_pulls{state=\"overdue\"} 1\nstowage_gate_current_pulls{state=\"waiting\"} 40\n"
	switch forward := r.PathValue("stream") == "portforward"; {
	case forward && agent == "sick":
		send("\x00pp", "\x01pp", "\x01connection refused")
	case forward:
		send("\x00pp", "\x01pp")
		if _, request, _ := conn.ReadMessage(); strings.HasPrefix(string(request), "\x00GET /metrics ") {
			send(fmt.Sprintf("\x00HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", len(metrics)), "\x00"+metrics)
		}
	case agent == "sick":
		send("\x02stowage: no agent answers\n", "\x03"+`{"message": "exit code 1"}`)
	case r.URL.Query()["command"][1] == "doctor":
		send("\x01" + `{"checks": [{"name": "nri", "result": "failed"}]}`)
	default:
		status, _ := json.Marshal(report.Status{Node: agent, Ready: true, Machine: numatest.Spec{CoresPerCache: 4}.Machine(), CPUs: report.CPUs{
			Pods: []report.Pod{{Pod: "shop/db", Containers: []report.Container{{Name: "c", Exclusive: true, CPUs: cpuset.Of(2, 3)}}}},
		}})
		send("\x01", "\x01"+string(status[:9]), "\x01"+string(status[9:]))
	}
}
