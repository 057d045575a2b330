package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/cli/cluster"
	"stowage.dev/stowage/internal/cli/draw"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
)

const (
	noiseShort = "Name what else runs on the exclusive CPUs, and the setting that removes it"
	noiseLong  = noiseShort + `.
It samples for a few seconds, and changes nothing.`
)

func newNoiseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "noise [NAMESPACE/POD]",
		Short:   noiseShort,
		Long:    noiseLong,
		Example: "  stowage noise\n  stowage noise shop/db-0 -o json",
		Args:    cobra.MaximumNArgs(1),
	}
	socket := cmd.Flags().String("socket", control.DefaultSocket, "the agent's socket")
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pod := strings.Join(args, "")
		if len(args) > 0 && !strings.Contains(pod, "/") {
			return usageError{fmt.Errorf("give the pod as NAMESPACE/POD, such as default/%s", pod)}
		}
		noise, err := control.Get[report.Noise](cmd.Context(), *socket, report.NoiseRoute)
		if err != nil {
			return err
		}
		return writeNoise(cmd.OutOrStdout(), output.format, noise, pod)
	}
	return cmd
}

func newPluginNoiseCommand(access *kubeFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "noise [NAMESPACE/]POD",
		Short:   noiseShort,
		Long:    noiseLong,
		Example: "  kubectl stowage noise db-0 -n shop",
		Args:    cobra.ExactArgs(1),
	}
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, pod, node, err := access.findPod(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		noise, err := cluster.Ask[report.Noise](cmd.Context(), c, node, "noise")
		if err != nil {
			return err
		}
		return writeNoise(cmd.OutOrStdout(), output.format, noise, pod)
	}
	return cmd
}

func writeNoise(w io.Writer, format string, noise report.Noise, pod string) error {
	noise, err := noise.Of(pod)
	if err != nil {
		return err
	}
	if format == "json" {
		return writeJSON(w, noise)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(noise.Grants) == 0 {
		fmt.Fprintln(table, "No container runs on a grant.")
	}
	for _, g := range noise.Grants {
		fmt.Fprintf(table, "%s on CPUs %s, for %.1f s\n", draw.Plain(g.Pod+"/"+g.Container), g.CPUs, noise.Seconds)
		fmt.Fprintf(table, "  %d involuntary switches, %.1f ms of run-queue wait, %.1f ms throttled, %.1f MiB of remote memory\n",
			g.InvoluntarySwitches, g.RunQueueWaitSeconds*1000, g.ThrottledSeconds*1000, float64(g.RemoteMemoryBytes)/(1<<20))
		if len(g.Intruders) > 0 {
			fmt.Fprintln(table, "  TIMES\tKIND\tNAME\tREMOVED BY")
		}
		for _, i := range g.Intruders {
			fmt.Fprintf(table, "  %d\t%s\t%s\t%s\n", i.Count, draw.Plain(i.Kind), draw.Plain(i.Name), draw.Plain(i.Fix))
		}
	}
	return table.Flush()
}
