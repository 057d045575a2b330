package scheduling

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/settings"
	"stowage.dev/stowage/internal/workload"
)

// heldNode is a Node of 16 CPUs and its placeholder, in an API server that applies and records the duty's writes.
type heldNode struct {
	*Duty
	t    *testing.T
	node *corev1.Node
	// old is the predecessor of pod. Either may be nil.
	pod, old *corev1.Pod
	others   []*corev1.Pod
	usable   int64
	settings settings.Snapshot
	failNode bool
	writes   chan string
}

func patched[T any](t *testing.T, object *T, patch []byte) *T {
	result := new(T)
	before, _ := json.Marshal(object)
	after, err := strategicpatch.StrategicMergePatch(before, patch, object)
	if err != nil || json.Unmarshal(after, result) != nil {
		t.Errorf("apply %s: %v", patch, err)
	}
	return result
}

func newHeldNode(t *testing.T, usable, size int64, node string) *heldNode {
	h := &heldNode{t: t, usable: usable, writes: make(chan string, 9), node: patched(t, nodeOf16(), []byte(node))}
	h.node.Name, h.node.Status.NodeInfo.KubeletVersion = "n", "v1.37.2"
	h.pod = pinned("placeholder", milliCPUs(size).String(), false)
	h.pod.Name, h.pod.Namespace, h.pod.Annotations = "placeholder", "stowage", map[string]string{workload.PlaceholderAnnotation: "true"}
	h.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
	h.pod.Generation, h.pod.Status = 1, corev1.PodStatus{Phase: corev1.PodRunning, StartTime: new(metav1.Now())}
	h.allocate()
	server := httptest.NewServer(http.HandlerFunc(h.serve))
	t.Cleanup(server.Close)
	api, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	h.Duty = New(Deps{
		API: api, Node: kube.NewNodeWatcher(api.Nodes(), "n"), Pods: kube.NewPodCache(api.Pods(""), "n"), OwnPod: types.NamespacedName{Namespace: "stowage", Name: "agent"},
		HasPlaceholder: true, HasAllocatablePolicy: true, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
	})
	h.lastOutage, h.runs = time.Time{}, func(string) bool { return true }
	return h
}

func (h *heldNode) serve(w http.ResponseWriter, r *http.Request) {
	patch, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	pod, prefix := h.pod, ""
	if strings.Contains(r.URL.Path, "/pods/old/") {
		pod, prefix = h.old, "old "
	}
	switch kind := path.Base(r.URL.Path); {
	case kind == "resize":
		*pod = *patched(h.t, pod, patch)
		pod.Generation++
		h.writes <- fmt.Sprint(prefix, "resize ", sizeOf(pod))
	case kind == "status" && strings.Contains(r.URL.Path, "/pods/"):
		*pod = *patched(h.t, pod, patch)
		h.writes <- fmt.Sprint(prefix, "label ", admission.DeferralOf(pod))
	case kind == "eviction" && !isAtOnce(h.t, patch):
		h.writes <- "graceful eviction"
	case kind == "status" && h.failNode:
		w.WriteHeader(http.StatusInternalServerError)
		h.writes <- "failure"
	case kind == "status":
		h.node = patched(h.t, h.node, patch)
		h.writes <- fmt.Sprintf("node %s,%s,%s", h.node.Status.Allocatable.Cpu(), h.node.Annotations[admission.WithheldAnnotation], h.node.Annotations[admission.KubeletCPUAnnotation])
	default:
		h.writes <- kind
	}
	_, _ = io.WriteString(w, "{}")
}

func isAtOnce(t *testing.T, body []byte) bool {
	var eviction policyv1.Eviction
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &eviction); err != nil {
		t.Fatal(err)
	}
	return eviction.DeleteOptions.GracePeriodSeconds != nil
}

func (h *heldNode) allocate() {
	h.pod.Status.Conditions = nil
	h.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", AllocatedResources: h.pod.Spec.Containers[0].Resources.Requests}}
}

func (h *heldNode) deferResize() {
	h.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonDeferred, ObservedGeneration: h.pod.Generation}}
}

// expect runs a pass. A Node's write reads "node ALLOCATABLE,WITHHELD,KUBELET'S".
func (h *heldNode) expect(when string, want ...string) {
	h.t.Helper()
	var pods []*corev1.Pod
	for _, pod := range append(slices.Clone(h.others), h.pod, h.old) {
		if pod != nil {
			pods = append(pods, pod.DeepCopy())
		}
	}
	h.withhold(h.t.Context(), &h.settings, !h.settings.KubeletPinsCPUs(), h.usable, h.node, pods)
	var got []string
	for len(h.writes) > 0 {
		got = append(got, <-h.writes)
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("%s: wrote %q, want %q", when, got, want)
	}
}

func heldAt(allocatable, withheld, kubelets string) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q,%q:%q}},"status":{"allocatable":{"cpu":%q}}}`,
		admission.WithheldAnnotation, withheld, admission.KubeletCPUAnnotation, kubelets, allocatable)
}

func TestThePlaceholderGrowsOnlyUnderThePolicy(t *testing.T) {
	h := newHeldNode(t, 14000, 200, "{}")
	h.failNode = true
	h.expect("while the Node cannot be written", "failure")
	h.failNode, h.allocatable.pacer = false, kube.Pacer{}
	h.expect("once it can", "node 16,1999m,", "resize 1999")
	h.allocate()
	h.expect("at rest")
	h.usable = 16000
	h.expect("without a reservation", "resize 10")
	h.expect("while a kubelet would count the old size")
	h.allocate()
	h.expect("afterwards", "node 16,,")
}

func TestAllocatableFallsOnlyOnceTheKubeletHasAdmittedItsPods(t *testing.T) {
	h := newHeldNode(t, 14000, 1999, heldAt("15999m", "1999m", "14"))
	h.lastOutage = time.Now()
	h.expect("while the scheduler may have an old Node")
	h.lastOutage = h.lastOutage.Add(-watchBackoff)
	h.deferResize()
	h.expect("with an old answer", "resize 2001")
	h.expect("without a new one")
	h.pod.Status.Conditions[0].ObservedGeneration = 0
	h.expect("with one that may be old")
	h.allocate()
	h.failNode = true
	h.expect("when the write fails", "failure")
	h.expect("until it may try again")
	h.failNode, h.allocatable.pacer = false, kube.Pacer{}
	h.expect("before it does", "resize 2002")
	h.deferResize()
	h.expect("with the answer", "node 14,2002m,", "resize 10")
	h.deferResize()
	h.expect("where even the shrink does not fit", "node 14,2001m,", "eviction")
}

func TestAllocatableFallsAtOnceBesideANewPlaceholder(t *testing.T) {
	h := newHeldNode(t, 14000, 200, heldAt("15999m", "1999m", "14"))
	h.lastOutage = time.Now()
	h.expect("at the agent's start", "node 14,,", "resize 10")
}

func TestThePlaceholderGoesIfTheKubeletEndsBeforeItsShrink(t *testing.T) {
	h := newHeldNode(t, 14000, 1999, heldAt("14", "1999m", ""))
	h.expect("after the fall", "resize 10")
	h.endedKubelet.Store(&kubelet.Kubelet{})
	h.expect("at the kubelet's end", "eviction")
}

func TestAllocatableRisesOnlyBehindThePlaceholder(t *testing.T) {
	h := newHeldNode(t, 7000, 10, heldAt("7", "0", "16"))
	h.others = []*corev1.Pod{pinned("a", "1", false)}
	h.expect("before a pod is admitted")
	h.others[0].Status.StartTime = new(metav1.Now())
	h.expect("just afterwards")
	h.others[0].Status.StartTime.Time = time.Now().Add(-arrivalTime)
	h.expect("once none arrives", "node 7,6999m,16", "resize 6999")
	for _, step := range [][]string{{"node 13999m,6999m,16"}, {"node 13999m,8999m,16", "resize 8999"}, {"node 16,8999m,"}} {
		h.allocatable.written = time.Now().Add(time.Hour)
		h.expect("before the kubelet has seen the last step")
		h.allocatable.written = time.Time{}
		h.expect("afterwards", step...)
	}
	h.expect("at rest")
}

func TestADaemonSetsRolloutOpensNoRoomWhileAllocatableRises(t *testing.T) {
	h := newHeldNode(t, 14000, 200, heldAt("14200m", "200m", "16"))
	daemon := started(pinned("proxy", "1", false))
	daemon.OwnerReferences, daemon.DeletionTimestamp = h.pod.OwnerReferences, new(metav1.Now())
	h.others = []*corev1.Pod{started(pinned("a", "13", false)), daemon}
	h.expect("on a full node", "node 14200m,1999m,16", "resize 1999")
}

func started(pod *corev1.Pod) *corev1.Pod {
	pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-time.Hour)))
	return pod
}
