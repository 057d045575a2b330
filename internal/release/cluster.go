package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/internal/notify"
)

const (
	roundPause = time.Second
	pageSize   = 250
	askers     = 16
)

// Pods are those of the DaemonSet's namespace.
type Pods interface {
	List(context.Context, metav1.ListOptions) (*corev1.PodList, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Pod, error)
}

// Cluster asks every agent of a DaemonSet to release its node, and waits until all have or ctx ends.
// It fails only if it has never seen them.
func Cluster(ctx context.Context, daemonSet func(context.Context) (*appsv1.DaemonSet, error), pods Pods) (Result, error) {
	var last *Result
	var fault error
	for {
		switch result, err := round(ctx, daemonSet, pods); {
		case err == nil && result.Unreleased() == 0:
			return result, nil
		case ctx.Err() != nil: // the round was cut short, which says nothing about the nodes
			fault = cmp.Or(fault, ctx.Err())
		case err == nil:
			last = &result
		case apierrors.IsNotFound(err):
			return Result{}, err
		default:
			fault = err
		}
		if notify.Sleep(ctx, roundPause) {
			continue
		}
		if last == nil {
			return Result{}, fault
		}
		return *last, nil
	}
}

func round(ctx context.Context, daemonSet func(context.Context) (*appsv1.DaemonSet, error), pods Pods) (Result, error) {
	set, err := daemonSet(ctx)
	if err != nil {
		return Result{}, err
	}
	var mu sync.Mutex
	nodes := map[string]Node{}
	var asking errgroup.Group
	asking.SetLimit(askers)
	err = eachPod(ctx, pods, set, func(pod *corev1.Pod) {
		asking.Go(func() error {
			node := ask(ctx, pods, pod)
			mu.Lock()
			defer mu.Unlock()
			// Where one pod replaces another, either may still hold the node.
			if was, seen := nodes[node.Name]; !seen || was.Released {
				nodes[node.Name] = node
			}
			return nil
		})
	})
	_ = asking.Wait() // none fails
	return Result{
		Nodes:        slices.SortedFunc(maps.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) }),
		WithoutAgent: max(0, int(set.Status.DesiredNumberScheduled)-len(nodes)),
	}, err
}

// eachPod reads in pages, so that memory does not grow with the cluster.
func eachPod(ctx context.Context, pods Pods, set *appsv1.DaemonSet, visit func(*corev1.Pod)) error {
	opts := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector), Limit: pageSize}
	for {
		page, err := pods.List(ctx, opts)
		if err != nil {
			return fmt.Errorf("list the agents: %w", err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; metav1.IsControlledBy(pod, set) {
				visit(pod)
			}
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			return nil
		}
	}
}
