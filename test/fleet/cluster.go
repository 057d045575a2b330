// Package fleet runs the agent's API clients in this process, many at a time,
// against a real API server that has the chart's roles and admission policies.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// Driver is the CSI driver in every CSINode that AddNode makes.
const Driver = "disk.example.com"

const account = "stowage"

// Cluster is a control plane without kubelets or controllers.
type Cluster struct{ *lab.Lab }

// Start starts a control plane and installs the chart with these --set values.
func Start(ctx context.Context, values ...string) (Cluster, error) {
	l, err := lab.StartControlPlane(ctx)
	if err != nil {
		return Cluster{}, err
	}
	c := Cluster{l}
	if err := c.InstallChart(ctx, values...); err != nil {
		return c, errors.Join(err, l.Close())
	}
	return c, nil
}

// InstallChart installs or upgrades the chart, and waits until its confinement holds.
func (c Cluster) InstallChart(ctx context.Context, values ...string) error {
	args := []string{"upgrade", "--install", "--create-namespace", account, "deploy/chart"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	if _, err := c.Helm(ctx, args...); err != nil {
		return err
	}
	unbound, err := c.Token(ctx, nil)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(unbound)
	if err != nil {
		return err
	}
	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
	return lab.Wait(ctx, "the confinement policy", func(ctx context.Context) error {
		_, err := client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, event, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), "the token names no node") {
			return nil
		}
		return fmt.Errorf("a token without a node got: %w", err)
	})
}

// Token returns a client configuration with a token of the agent's service account.
func (c Cluster) Token(ctx context.Context, bound *authenticationv1.BoundObjectReference) (*rest.Config, error) {
	return c.TokenOf(ctx, account, bound)
}

// TokenOf is Token for any account in the agent's namespace.
func (c Cluster) TokenOf(ctx context.Context, account string, bound *authenticationv1.BoundObjectReference) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}
	answer, err := c.Client.CoreV1().ServiceAccounts(lab.Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.REST)
	config.BearerToken = answer.Status.Token
	return config, nil
}

// AddNode makes a Node and its CSINode as a kubelet of this version would, and returns its agent's credentials.
func (c Cluster) AddNode(ctx context.Context, name, kubeletVersion string, taints ...corev1.Taint) (*rest.Config, error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Spec.Taints = taints
	node.Status.NodeInfo.KubeletVersion = kubeletVersion
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	if _, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	csiNode.Spec.Drivers = []storagev1.CSINodeDriver{{Name: Driver, NodeID: name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(39))}}}
	if _, err := c.Client.StorageV1().CSINodes().Create(ctx, csiNode, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return c.Token(ctx, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: name})
}

// PatchStatus changes a Node's status as its kubelet would.
func (c Cluster) PatchStatus(ctx context.Context, name, status string) error {
	_, err := c.Client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	return err
}

// TopologyCRD returns the path of the NodeResourceTopology CRD as its project publishes it.
func TopologyCRD(ctx context.Context, store parts.Store) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "list", "-f", "{{.Module.Dir}}", "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2")
	cmd.Dir = filepath.Join(store.Repo, "test")
	dir, err := parts.Output(cmd)
	return filepath.Join(strings.TrimSpace(dir), "manifests", "crd.yaml"), err
}
