// Command stowage is the node agent, its pull gate and their tools.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/draw"
	"stowage.dev/stowage/internal/guard"
)

func main() {
	runtime.MemProfileRate = 0 // only run --profiling pays for samples
	root := commandFor(os.Args)
	os.Exit(execute(untilSignal(graceFor(root, os.Args[1:])), root))
}

// commandFor goes by the name under which the binary was started.
func commandFor(args []string) *cobra.Command {
	build, name, args := newRootCommand, filepath.Base(args[0]), args[1:]
	if strings.HasPrefix(name, "kubectl") {
		build = newPluginCommand
	}
	if strings.HasPrefix(name, "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	if name == guard.Name {
		args = []string{"guard"}
	}
	root := build()
	root.SetArgs(args)
	return root
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "stowage",
		Short: "A Kubernetes node agent for CPUs, NUMA nodes, resizes and images",
		Long: `A Kubernetes node agent for CPUs, NUMA nodes, resizes and images.
Under the name kubectl-stowage, this binary is a kubectl plugin for a whole cluster.`,
		Example: `  sudo stowage doctor --config stowage.yaml
  stowage plan --config stowage.yaml -f pods.yaml
  kubectl -n stowage exec ds/stowage -- stowage status`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newRunCommand(),
		newDoctorCommand(),
		newStatusCommand(),
		newExplainCommand(),
		newNoiseCommand(),
		newSnapshotCommand(),
		newConfigCommand(),
		newTopologyCommand(),
		newPlanCommand(),
		newGateCommand(),
		newImagesCommand(),
		newMigrateCommand(),
		newReleaseCommand(),
		newPlaceholderCommand(),
		newGuardCommand(),
		newVersionCommand(root.Name()),
	)
	return root
}

// usageError marks a mistake in the command line that only RunE can see.
type usageError struct{ error }

// execute returns 0 on success, 1 when the answer is no and 2 on wrong usage.
func execute(ctx context.Context, root *cobra.Command) int {
	ran := false
	addBuiltins(root)
	watchRuns(root, &ran)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	// An error may quote a pod or a node. cobra indents its suggestions with tabs.
	root.PrintErr("stowage: ", draw.Style{}.Row(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")))
	if ran && !errors.As(err, new(usageError)) {
		return 1
	}
	root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// watchRuns notes when cobra has accepted the command line, since every error
// before that point is wrong usage. A command that only groups others needs one of them.
func watchRuns(cmd *cobra.Command, ran *bool) {
	for _, sub := range cmd.Commands() {
		watchRuns(sub, ran)
	}
	run := cmd.RunE
	if run == nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
			}
			cmd.PrintErr(cmd.UsageString(), "\n")
			return errors.New("name a command")
		}
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*ran = true
		if err := checkKubeconfig(cmd); err != nil {
			return err
		}
		return run(cmd, args)
	}
}
