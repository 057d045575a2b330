package main

import (
	"github.com/spf13/cobra"

	"stowage.dev/stowage/agent"
	"stowage.dev/stowage/internal/guard"
)

func newGuardCommand() *cobra.Command {
	g := guard.Guard{Root: "/"}
	cmd := &cobra.Command{
		Use:     "guard",
		Short:   "Stand in for the agent while it is down, as the runtime's NRI plugin",
		Example: "  stowage guard",
		Hidden:  true,
		Args:    cobra.NoArgs,
	}
	socket := cmd.Flags().String("nri-socket", agent.DefaultNRISocket, "the runtime's NRI socket, unless the runtime starts this")
	g.StateDir, g.RunDir = agent.DefaultStateDir, agent.DefaultRunDir
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		tuneGoRuntime(1)
		return g.Run(cmd.Context(), *socket)
	}
	return cmd
}
