package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/test/lab"
)

const strict = `apiVersion: stowage.dev/v1alpha1
kind: StowageConfiguration
cpuManagerPolicy: static
reservedSystemCPUs: "0-1"
cpuManagerPolicyOptions:
  strict-cpu-reservation: "true"
topologyManagerPolicy: single-numa-node
`

// setStage installs the chart and starts three pods, of which "database" has 2 CPUs of its own.
func setStage(ctx context.Context, l *lab.Lab) error {
	if err := l.Sweep(ctx); err != nil {
		return err
	}
	say("The node's kubelet runs cpuManagerPolicy: none. Installing the chart with this file:\n\n%s", indent(strict))
	if err := l.Install(ctx, strict); err != nil {
		return err
	}
	say("Starting three pods: database (Guaranteed, 2 CPUs), web (Burstable) and batch (BestEffort).")
	pods := []*corev1.Pod{
		lab.Pod("database", lab.Container("main", lab.Guaranteed("2", "64Mi"))),
		lab.Pod("web", lab.Container("main", lab.Burstable("500m"))),
		lab.Pod("batch", lab.Container("main", lab.BestEffort())),
	}
	if err := l.Create(ctx, pods...); err != nil {
		return err
	}
	return l.WaitRunning(ctx, pods...)
}

// say prints a paragraph.
func say(format string, args ...any) {
	fmt.Printf("\n%s\n", strings.TrimRight(fmt.Sprintf(format, args...), "\n"))
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n    ")
}

// showStowage prints a command of the agent's binary with its output, which may be a no, once that holds the text.
func showStowage(ctx context.Context, l *lab.Lab, args, text string) error {
	return lab.Wait(ctx, fmt.Sprintf("stowage %s to print %q", args, text), func(ctx context.Context) error {
		out, err := l.Stowage(ctx, args)
		if !strings.Contains(out, text) {
			return errors.Join(fmt.Errorf("it printed %q", out), err)
		}
		say("$ kubectl -n %s exec daemonset/%s -- stowage %s\n\n%s", lab.Namespace, lab.Release, args, indent(out))
		return nil
	})
}

// showKernel prints what /proc says about every pod process on the node.
func showKernel(ctx context.Context, l *lab.Lab) error {
	processes, err := l.Processes(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(processes, func(a, b lab.Process) int { return strings.Compare(a.Pod, b.Pod) })
	say("What the node's kernel reports in /proc/PID/status:")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n    POD\tCONTAINER\tPID\tCpus_allowed_list")
	for _, p := range processes {
		fmt.Fprintf(table, "    %s\t%s\t%d\t%s\n", p.Pod, p.Container, p.PID, p.CPUs)
	}
	return table.Flush()
}

// showKubectl is showStowage for kubectl.
func showKubectl(ctx context.Context, l *lab.Lab, text string, args ...string) error {
	return lab.Wait(ctx, fmt.Sprintf("kubectl to print %q", text), func(ctx context.Context) error {
		out, err := l.Kubectl(ctx, args...)
		if !strings.Contains(out, text) {
			return errors.Join(fmt.Errorf("it printed %q", out), err)
		}
		say("$ kubectl %s\n\n%s", strings.Join(args, " "), indent(out))
		return nil
	})
}
