package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// FailureRule is a rule of a Job's podFailurePolicy. It is read as JSON, since the batch group's types are heavy to link.
type FailureRule struct {
	Action          string                `json:"action"`
	OnExitCodes     *ExitCodes            `json:"onExitCodes"`
	OnPodConditions []corev1.PodCondition `json:"onPodConditions"`
}

// ExitCodes matches a container's code that is In, or NotIn, Values.
type ExitCodes struct {
	Operator string  `json:"operator"`
	Values   []int32 `json:"values"`
}

// JobFailureRules returns the rules by which a Job counts its failed pods.
func (c *Client) JobFailureRules(ctx context.Context, namespace, name string) ([]FailureRule, error) {
	object, err := c.Custom.Resource(schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var job struct {
		Spec struct {
			Policy struct {
				Rules []FailureRule `json:"rules"`
			} `json:"podFailurePolicy"`
		} `json:"spec"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &job)
	return job.Spec.Policy.Rules, err
}
