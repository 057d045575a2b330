package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
)

func newMigrateCommand() *cobra.Command {
	var options install.Options
	var back, dryRun bool
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Take over the kubelet's static CPU and memory policies, or hand them back",
		Long: `Take over this node's CPU and memory policies from its kubelet, or hand them back, without a drain.
It restarts the kubelet once, and every container keeps its process, its CPUs and its memory nodes.
It refuses if a pod would come to harm, and rolls back if the kubelet does not come up.
Run it as root on the node, or in the agent's pod.`,
		Example: "  stowage migrate --dry-run\n  stowage migrate\n  stowage migrate --back",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.BoolVar(&back, "back", false, "give the kubelet its policies back, with the present grants")
	flags.BoolVar(&dryRun, "dry-run", false, "print the changes, the grants and every obstacle, and change nothing")
	flags.DurationVar(&options.Timeout, "timeout", install.DefaultTimeout, "how long the kubelet has to come up")
	flags.BoolVar(&options.AllowGPUDisruption, "allow-gpu-disruption", false, "reload systemd even beside containers whose GPUs a hook injected")
	flags.BoolVar(&options.ByAgent, "by-agent", false, "the agent asks")
	flags.BoolVar(&options.Unchecked, "unchecked", false, "a release on the node asks, without the API server")
	_, _ = flags.MarkHidden("by-agent"), flags.MarkHidden("unchecked") // they fail only for an unknown flag
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Timeout <= 0 {
			return usageError{errors.New("--timeout must be above zero")}
		}
		return changeHost(cmd, options, func(h *install.Host, ctx context.Context, options install.Options) (install.Outcome, error) {
			if !dryRun {
				return h.Migrate(ctx, options, back)
			}
			plan := h.PlanMigration(ctx, options, back)
			if len(plan.Obstacles) > 0 {
				return "", errors.New("the node cannot migrate now\n" + plan.Describe())
			}
			return install.Outcome(plan.Describe()), nil
		})
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "checkpoints",
		Short:   "Fit the kubelet's checkpoints to its policies, as its unit does before each start",
		Example: "  stowage migrate checkpoints",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return thisHost(cmd).AlignCheckpoints(cmd.Context()) },
	})
	return cmd
}

func askMigration(ctx context.Context, back bool) (report.Migration, error) {
	if back {
		return control.Get[report.Migration](ctx, control.DefaultSocket, report.HandBackRoute)
	}
	return control.Get[report.Migration](ctx, control.DefaultSocket, report.TakeOverRoute)
}

func expectKubelet(ctx context.Context) error {
	_, err := control.Get[uint64](ctx, control.DefaultSocket, report.ExpectKubeletRoute)
	return err
}
