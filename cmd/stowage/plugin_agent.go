package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/report"
)

const needsExec = "\nIt runs a command in the agent's pod, so it takes the right to pods/exec there."

func newPluginExplainCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [NAMESPACE/]POD",
		Short:   "Say where a pod runs, and why",
		Long:    "Say where a pod runs, and why. It exits with 1 if the pod does not hold what it asks for." + needsExec,
		Example: "  kubectl stowage explain db-0\n  kubectl stowage explain shop/db-0 -o json",
		Args:    cobra.ExactArgs(1),
	}
	output := addOutputFlag(cmd, "text", "json")
	cmd.ValidArgsFunction = first(func(cmd *cobra.Command, _ []string) (names []string) {
		if c, namespace, err := access.connect(); err == nil {
			names, _ = c.PodNames(cmd.Context(), namespace)
		}
		return names
	}).complete
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, pod, node, err := access.findPod(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		status, err := cluster.Ask[report.Status](cmd.Context(), c, node, "status")
		if err != nil {
			return err
		}
		return explain(cmd, output.format, status, pod)
	}
	return cmd
}

func newPluginStatusCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status NODE",
		Short:   "Show what the agent on a node does, and who runs where",
		Long:    "Show what the agent on a node does, and who runs where. As text, it exits with 1 while the agent is not ready." + needsExec,
		Example: "  kubectl stowage status node-1\n  kubectl stowage status node-1 -o svg > node-1.svg",
	}
	return askNode(cmd, access, addOutputFlag(cmd, "text", "json", "svg"), writeStatus)
}

func newPluginDoctorCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor NODE",
		Short:   "Say whether a node can do each duty, and how to fix what it cannot",
		Long:    "Say whether a node can do each duty, and how to fix what it cannot." + needsExec,
		Example: "  kubectl stowage doctor node-1",
	}
	return askNode(cmd, access, addOutputFlag(cmd, "text", "json"), writeDoctor)
}

// askNode has cmd run the agent's command of the same name, and write the answer here, where the terminal is.
func askNode[T any](cmd *cobra.Command, access *kubeFlags, output *outputFlag, write func(io.Writer, string, T) error) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = first(func(cmd *cobra.Command, _ []string) (names []string) {
		if c, err := access.connectToAgents(); err == nil {
			names, _ = c.NodeNames(cmd.Context())
		}
		return names
	}).complete
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := access.connectToAgents()
		if err != nil {
			return err
		}
		answer, err := cluster.Ask[T](cmd.Context(), c, strings.TrimPrefix(args[0], "node/"), cmd.Name())
		if err != nil {
			return err
		}
		return write(cmd.OutOrStdout(), output.format, answer)
	}
	return cmd
}
