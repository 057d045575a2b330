package kube

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// NodeSource is the part of client-go's NodeInterface that a NodeWatcher uses.
type NodeSource interface {
	List(context.Context, metav1.ListOptions) (*corev1.NodeList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Node, error)
}

// NodeWatcher follows one Node.
type NodeWatcher struct {
	nodes NodeSource
	name  string
	node  atomic.Pointer[corev1.Node]
	// answer is the newest result of a Patch.
	answer atomic.Pointer[corev1.Node]

	mu        sync.Mutex
	callbacks []func(*corev1.Node)
}

// NewNodeWatcher returns a NodeWatcher of the named Node. It does nothing until Run.
func NewNodeWatcher(nodes NodeSource, name string) *NodeWatcher {
	return &NodeWatcher{nodes: nodes, name: name}
}

// Name returns the Node's name.
func (w *NodeWatcher) Name() string { return w.name }

// Patch applies a strategic merge patch to the Node.
func (w *NodeWatcher) Patch(ctx context.Context, patch []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Node, error) {
	answer, err := w.nodes.Patch(ctx, w.name, types.StrategicMergePatchType, patch, opts, subresources...)
	if err != nil {
		return nil, err
	}
	for {
		if last := w.answer.Load(); last != nil && Behind(answer, last) || w.answer.CompareAndSwap(last, answer) {
			return answer, nil
		}
	}
}

// Get returns the Node as last seen or patched, or false before the first sight. It never
// blocks. The Node is shared and must not be changed.
// It outlasts both an outage of the API server and its own deletion.
func (w *NodeWatcher) Get() (*corev1.Node, bool) {
	node := w.node.Load()
	if answer := w.answer.Load(); node != nil && answer != nil && Behind(node, answer) {
		node = answer
	}
	return node, node != nil
}

// OnChange has f called with each version of the Node, beginning with the
// current one if there is one. Calls come one at a time and must be quick.
func (w *NodeWatcher) OnChange(f func(*corev1.Node)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.callbacks = append(w.callbacks, f)
	if node := w.node.Load(); node != nil {
		f(node)
	}
}

// Run watches until ctx ends, reconnecting with back-off.
func (w *NodeWatcher) Run(ctx context.Context) {
	var local *Informer[*corev1.Node]
	local = NewInformer(w.nodes, w.name, &corev1.Node{}, func() { w.refresh(local) })
	local.Run(ctx)
}

func (w *NodeWatcher) refresh(local *Informer[*corev1.Node]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	node, ok := local.Get(w.name)
	if !ok || w.node.Swap(node) == node {
		return
	}
	for _, f := range w.callbacks {
		f(node)
	}
}
