package main

import "github.com/spf13/cobra"

func newPlaceholderCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "placeholder",
		Short:   "Wait, as the chart's placeholder pod",
		Example: "  stowage placeholder",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			<-cmd.Context().Done()
			return nil
		},
	}
}
