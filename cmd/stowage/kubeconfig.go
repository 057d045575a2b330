package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"stowage.dev/stowage/internal/cli/cluster"
)

// kubeFlags choose credentials as kubectl's flags of the same names do.
type kubeFlags struct{ file, context, namespace string }

func (k *kubeFlags) add(cmd *cobra.Command, flags *pflag.FlagSet) {
	flags.StringVar(&k.file, "kubeconfig", "", "kubeconfig `FILE` (default: KUBECONFIG, else ~/.kube/config)")
	flags.StringVar(&k.context, "context", "", "`NAME` of the kubeconfig's context to use")
	completeFlag(cmd, "context", func(*cobra.Command, []string) []string {
		config, _ := k.load().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts))
	})
}

func (k *kubeFlags) load() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = k.file, nil // a migration would write a file
	overrides := &clientcmd.ConfigOverrides{CurrentContext: k.context}
	overrides.Context.Namespace = k.namespace
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// connect also returns the namespace of -n, else the context's.
func (k *kubeFlags) connect() (_ *cluster.Cluster, namespace string, err error) {
	loaded := k.load()
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no kubeconfig names a cluster; give --kubeconfig or set KUBECONFIG, and choose a context")
	}
	if err == nil {
		namespace, _, err = loaded.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "kubectl-stowage/" + version
	c, err := cluster.Connect(config)
	return c, namespace, err
}

// connectToAgents is for commands that name no pod, where -n can only mean the agents' namespace.
func (k *kubeFlags) connectToAgents() (*cluster.Cluster, error) {
	c, _, err := k.connect()
	if err == nil {
		c.AgentNamespace = k.namespace
	}
	return c, err
}

// findPod takes [NAMESPACE/]POD, and returns it as NAMESPACE/POD with its node.
func (k *kubeFlags) findPod(ctx context.Context, name string) (_ *cluster.Cluster, pod, node string, err error) {
	c, namespace, err := k.connect()
	if err != nil {
		return nil, "", "", err
	}
	// kubectl's own way to name a pod is pod/NAME.
	if before, after, ok := strings.Cut(name, "/"); ok && (before == "pod" || before == "pods") {
		name = after
	} else if ok && k.namespace != "" && k.namespace != before {
		return nil, "", "", usageError{fmt.Errorf("%q is not in namespace %s; leave out -n", name, k.namespace)}
	} else if ok {
		namespace, name = before, after
	}
	node, err = c.NodeOf(ctx, namespace, name)
	return c, namespace + "/" + name, node, err
}
