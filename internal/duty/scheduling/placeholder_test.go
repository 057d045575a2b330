package scheduling

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/placeholder"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

func TestThePlaceholdersEvictionIsTriedThroughoutAnOutage(t *testing.T) {
	requests := make(chan string, 9)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- path.Base(r.URL.Path)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	api, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	root, old := hostWith(t, "0-15", "reservedSystemCPUs: 0-1")
	root["kubelet.yaml"] = root[editedFile]
	_, next := hostWith(t, "0-15", "reservedSystemCPUs: 0-1")
	d := &Duty{Deps: Deps{Root: root, Namespace: "stowage", Pods: kube.NewPodCache(api.Pods(""), "n"), Log: slog.New(slog.DiscardHandler)}, resizer: resizer{api: api}}
	large, node := pinned("placeholder", "1999m", false), nodeOf16()
	large.Name, large.Namespace, large.Annotations = "placeholder", "stowage", map[string]string{workload.PlaceholderAnnotation: "true"}
	large.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"

	d.endedKubelet.Store(old.Kubelet)
	for i, s := range []*settings.Snapshot{old, next, next} {
		w := d.withhold(t.Context(), s, true, 14000, node, []*corev1.Pod{large, pinned("a", "13", false)})
		if len(requests) != 1 || <-requests != "eviction" || w.recheck != placeholder.RestartPeriod {
			t.Fatalf("pass %d sent no eviction, or the next comes only after %s", i, w.recheck)
		}
	}
}
