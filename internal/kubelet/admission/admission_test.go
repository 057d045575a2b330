package admission

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// running returns a pod that was created at that minute.
func running(t *testing.T, name string, minute int, text string) *corev1.Pod {
	pod := parse[corev1.Pod](t, text)
	pod.Namespace, pod.Name, pod.CreationTimestamp = "shop", name, metav1.NewTime(time.Unix(int64(60*minute), 0))
	if pod.Status.Phase == "" {
		pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, &pod.CreationTimestamp
	}
	return pod
}

func affinity(expression string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" + expression + "]}]}}}"
}

func TestRejections(t *testing.T) {
	const (
		node    = `{metadata: {labels: {zone: a, size: "4"}}, status: {allocatable: {cpu: "4", pods: "2", example.com/gpu: "0"}}, spec: {taints: [%s]}}`
		drain   = "{key: drain, effect: NoExecute}"
		twoCPUs = "containers: [{name: c, resources: {requests: {cpu: 2}}}]"
		sixCPUs = "containers: [{name: c, resources: {requests: {cpu: 6}}}]"
	)
	for _, c := range []struct{ name, taints, pod, nextCPUs, want string }{
		{name: "fits", pod: "spec: {nodeSelector: {zone: a}, " + twoCPUs + "}"},
		{name: "selector", pod: "spec: {nodeSelector: {zone: b}}", want: "it selects the label zone=b, which the Node lacks"},
		{name: "affinity holds", pod: "spec: {" + affinity(`{key: size, operator: Gt, values: ["3"]}`) + "}"},
		{name: "affinity", pod: "spec: {" + affinity(`{key: size, operator: Gt, values: ["4"]}`) + "}", want: "its required node affinity does not match the Node"},
		{name: "ended", pod: "{spec: {nodeSelector: {zone: b}}, status: {phase: Failed, startTime: '2026-01-01T00:00:00Z'}}"},
		{name: "not admitted yet", pod: "{spec: {nodeSelector: {zone: b}}, status: {phase: Pending}}"},
		{name: "NoSchedule", taints: "{key: drain, effect: NoSchedule}", pod: "{}"},
		{name: "NoExecute", taints: drain, pod: "{}", want: "it does not tolerate the Node's taint drain:NoExecute"},
		{name: "tolerated for a while", taints: drain, pod: "spec: {tolerations: [{key: drain, operator: Exists, tolerationSeconds: 5}]}"},
		{name: "static", taints: drain, pod: "metadata: {annotations: {kubernetes.io/config.mirror: x}}"},
		{name: "too large", pod: "spec: {" + sixCPUs + "}", want: "it requests 6 cpu, older pods request 2, and only 4 would be allocatable"},
		{name: "overhead", pod: "spec: {overhead: {cpu: 1m}, " + twoCPUs + "}", want: "it requests 2001m cpu, older pods request 2, and only 4 would be allocatable"},
		{name: "a deferred resize", pod: "{spec: {" + sixCPUs + "}, status: {containerStatuses: [{name: c, allocatedResources: {cpu: 2}}]}}"},
		{name: "a deferred resize of the pod", pod: "{spec: {resources: {requests: {cpu: 6}}}, status: {allocatedResources: {cpu: 2}}}"},
		{name: "the files reserve more", pod: "spec: {" + twoCPUs + "}", nextCPUs: "3", want: "it requests 2 cpu, older pods request 2, and only 3 would be allocatable"},
		{name: "the files reserve less", pod: "spec: {" + sixCPUs + "}", nextCPUs: "8", want: "it requests 6 cpu, older pods request 2, and only 4 would be allocatable"},
		{name: "a resource that the Node lacks", pod: "spec: {containers: [{name: c, resources: {requests: {example.com/fpga: 1}}}]}"},
		{
			name: "a resource at zero", pod: "spec: {containers: [{name: c, resources: {requests: {example.com/gpu: 1}}}]}",
			want: "it requests 1 example.com/gpu, older pods request 0, and only 0 would be allocatable",
		},
	} {
		var next corev1.ResourceList
		if c.nextCPUs != "" {
			next = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.nextCPUs)}
		}
		var want []Rejection
		if c.want != "" {
			want = []Rejection{{"shop/new", c.want}}
		}
		pods := []*corev1.Pod{running(t, "new", 2, c.pod), running(t, "old", 1, "spec: {tolerations: [{operator: Exists}], "+twoCPUs+"}")}
		if got := Rejections(parse[corev1.Node](t, fmt.Sprintf(node, c.taints)), pods, next); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %v, want %v", c.name, got, want)
		}
	}
}

func TestRejectionsUnderTheAllocatablePolicy(t *testing.T) {
	node := parse[corev1.Node](t, `{metadata: {annotations: {stowage.dev/withheld-cpu: "2"}}, status: {allocatable: {cpu: "16"}}}`)
	pods := []*corev1.Pod{
		running(t, "old", 1, `{metadata: {annotations: {stowage.dev/placeholder: "true"}}, spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}}`),
		running(t, "new", 2, "spec: {containers: [{name: c, resources: {requests: {cpu: 14}}}]}"),
	}
	for _, c := range []struct {
		pods []*corev1.Pod
		next string
		want int
	}{{pods, "14", 0}, {pods, "13999m", 1}, {pods[1:], "13", 1}} {
		if got := Rejections(node, c.pods, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.next)}); len(got) != c.want {
			t.Errorf("%d pods under %s CPUs: got %v", len(c.pods), c.next, got)
		}
	}
}

func TestADeferredPlaceholderTakesNoRoom(t *testing.T) {
	pods := []*corev1.Pod{
		running(t, "old", 1, `{metadata: {labels: {kubernetes.io/os: stowage-kept}, annotations: {stowage.dev/placeholder: "true"}}, spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}}`),
		running(t, "new", 2, "spec: {containers: [{name: c, resources: {requests: {cpu: 14}}}]}"),
	}
	if got := Rejections(parse[corev1.Node](t, `status: {allocatable: {cpu: "14"}}`), pods, nil); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}

func TestKubeletCPU(t *testing.T) {
	for annotation, want := range map[string]int64{"": 15000, "14": 14000, "many": 15000, "99": 16000} {
		node := parse[corev1.Node](t, `status: {capacity: {cpu: "16"}, allocatable: {cpu: "15"}}`)
		if node.Annotations = map[string]string{KubeletCPUAnnotation: annotation}; KubeletCPU(node) != want {
			t.Errorf("%q: got %d, want %d", annotation, KubeletCPU(node), want)
		}
	}
}

func TestNeedsLabel(t *testing.T) {
	from := parse[corev1.Node](t, `metadata: {labels: {zone: a, size: "4"}}`)
	for _, c := range []struct {
		spec, to string
		want     bool
	}{
		{"nodeSelector: {zone: a}", "", false},
		{`nodeSelector: {size: "4"}`, "", true},
		{`nodeSelector: {size: "4", rack: gone}`, "", true},
		{`nodeSelector: {size: "5"}`, "", false},
		{affinity(`{key: size, operator: Gt, values: ["1"]}`), "2", false},
		{affinity(`{key: size, operator: Gt, values: ["1"]}`), "1", true},
		{affinity(`{key: size, operator: NotIn, values: ["2"]}`), "2", true},
		{`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: size, operator: Exists}]}}]}}`, "", false},
	} {
		if got := NeedsLabel(running(t, "p", 0, "spec: {"+c.spec+"}"), "size", from, WithLabel(from, "size", c.to)); got != c.want {
			t.Errorf("%s needs size=4 and not %q: got %t", c.spec, c.to, got)
		}
	}
}
