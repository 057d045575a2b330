package main

import (
	"errors"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/draw"
)

const pluginName = "kubectl stowage"

// newPluginCommand is the root under the name kubectl-stowage. By itself it prints the table of nodes.
func newPluginCommand() *cobra.Command {
	access := new(kubeFlags)
	root := newNodesCommand(access)
	root.Use, root.Annotations = "kubectl-stowage", map[string]string{cobra.CommandDisplayNameAnnotation: pluginName}
	root.Short = "See what Stowage does in a cluster"
	root.Long = `See what Stowage does in a cluster. Without a command it prints the table of nodes.
For completion, also link this binary as kubectl_complete-stowage.`
	root.Example = `  kubectl stowage
  kubectl stowage explain db-0 -n shop
  kubectl stowage status node-1 --context staging`
	root.SilenceUsage, root.SilenceErrors, root.CompletionOptions.DisableDefaultCmd = true, true, true
	access.add(root, root.PersistentFlags())
	root.PersistentFlags().StringVarP(&access.namespace, "namespace", "n", "", "`NAMESPACE` of the pods to explain or list, or else that of the agents (default: all)")
	root.AddCommand(
		newNodesCommand(access),
		newPodsCommand(access),
		newTrialCommand(access),
		newPluginExplainCommand(access),
		newPluginNoiseCommand(access),
		newPluginStatusCommand(access),
		newPluginDoctorCommand(access),
		newVersionCommand(pluginName),
	)
	return root
}

func newNodesCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the nodes' features, CPUs, pull queues and volume counts, and what is degraded",
		Long: `List the nodes' features, CPUs, pull queues and volume counts, and what is degraded.
Free CPUs and pulls come from each agent, through a port-forward; the rest is on the Nodes.
A - is none, and a ? is unknown.`,
		Example: `  kubectl stowage nodes
  kubectl stowage nodes -l stowage.dev/pool=gpu -o json
  kubectl stowage nodes --max-agents 0`,
		Args: cobra.NoArgs,
	}
	selector := cmd.Flags().StringP("selector", "l", "", "label `SELECTOR` of the nodes")
	limit := cmd.Flags().Int("max-agents", 100, "ask at most `N` agents for free CPUs and pulls")
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *limit < 0 {
			return usageError{errors.New("--max-agents must be 0 or more")}
		}
		c, err := access.connectToAgents()
		if err != nil {
			return err
		}
		nodes, err := c.Nodes(cmd.Context(), *selector)
		if err != nil {
			return err
		}
		missing := c.AddLive(cmd.Context(), nodes, *limit)
		if output.format == "json" {
			err = writeJSON(cmd.OutOrStdout(), map[string][]cluster.Node{"nodes": nodes})
		} else {
			err = cluster.WriteTable(cmd.OutOrStdout(), nodes)
		}
		if missing != nil {
			cmd.PrintErrln("warning:", draw.Plain(missing.Error()))
		}
		return err
	}
	return cmd
}
