package main

import (
	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/draw"
)

func newPodsCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pods",
		Short:   "List the containers that are pinned or wait for room, with their CPUs",
		Example: "  kubectl stowage pods -A\n  kubectl stowage pods -n shop -l app=db -o json\n  kubectl stowage pods -A --node node-1",
		Args:    cobra.NoArgs,
	}
	var filter cluster.PodFilter
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list the pods of every namespace")
	cmd.Flags().StringVarP(&filter.Labels, "selector", "l", "", "label `SELECTOR` of the pods")
	cmd.Flags().StringVar(&filter.Node, "node", "", "list only the pods on the node with this `NAME`")
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, namespace, err := access.connect()
		if err != nil {
			return err
		}
		if !*all {
			filter.Namespace = namespace
		}
		rows, unanswered, err := c.PinnedContainers(cmd.Context(), filter)
		if err != nil {
			return err
		}
		for _, node := range unanswered {
			cmd.PrintErrln("warning:", draw.Plain("the pods of node "+node.Node+" are left out: "+node.Error))
		}
		if output.format == "json" {
			return writeJSON(cmd.OutOrStdout(), map[string][]cluster.PinnedContainer{"containers": rows})
		}
		return cluster.WritePods(cmd.OutOrStdout(), rows)
	}
	return cmd
}

func newTrialCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trial",
		Short:   "Sum up what enforcing would do to the nodes that observe",
		Example: "  kubectl stowage trial\n  kubectl stowage trial -l stowage.dev/pool=gpu -o json",
		Args:    cobra.NoArgs,
	}
	selector := cmd.Flags().StringP("selector", "l", "", "label `SELECTOR` of the nodes")
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := access.connectToAgents()
		if err != nil {
			return err
		}
		trial, err := c.Trial(cmd.Context(), *selector)
		if err != nil {
			return err
		}
		if output.format == "json" {
			return writeJSON(cmd.OutOrStdout(), trial)
		}
		return trial.Write(cmd.OutOrStdout())
	}
	return cmd
}
