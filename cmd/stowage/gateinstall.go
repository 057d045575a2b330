package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stowage.dev/stowage/cri"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/imageuse"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/kubelet/restart"
	"stowage.dev/stowage/internal/report/control"
	"stowage.dev/stowage/internal/workload"
)

func newGateInstallCommand() *cobra.Command {
	var options install.Options
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the gate on this node",
		Long: "Install this binary as a systemd socket unit, point the kubelet at it and restart the kubelet once.\n" +
			"It refuses if the restart would cost a running pod its place.\n" +
			"If the kubelet's calls do not then cross the gate, the host rolls back. Run it as root on the node, or in the agent's pod.",
		Example: "  stowage gate install\n  stowage gate install --no-restart --kubelet-config-dir /etc/kubernetes/kubelet.conf.d --upstream /run/containerd/containerd.sock",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Timeout <= 0 {
				return usageError{errors.New("--timeout must be above zero")}
			}
			return changeHost(cmd, options, (*install.Host).Install)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.NoRestart, "no-restart", false, "only write the files, for a node image or user data")
	flags.StringVar(&options.Upstream, "upstream", "", "`SOCKET` of the image service (default: the running kubelet's)")
	flags.DurationVar(&options.Timeout, "timeout", install.DefaultTimeout, "how long the gate, and then the kubelet, have to prove healthy")
	addGateChangeFlags(flags, &options)
	return cmd
}

func newGateUninstallCommand() *cobra.Command {
	var options install.Options
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Restore the kubelet's configuration and remove the gate",
		Long:    "Restore the kubelet's configuration, restart the kubelet, and then remove the gate's units and files.",
		Example: "  stowage gate uninstall",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return changeHost(cmd, options, (*install.Host).Uninstall)
		},
	}
	addGateChangeFlags(cmd.Flags(), &options)
	return cmd
}

func addGateChangeFlags(flags *pflag.FlagSet, options *install.Options) {
	flags.BoolVar(&options.ByAgent, "by-agent", false, "the agent asks: repeat no install that failed, and restart no kubelet unchecked")
	_ = flags.MarkHidden("by-agent") // fails only for an unknown flag
	flags.BoolVar(&options.AllowGPUDisruption, "allow-gpu-disruption", false, "reload systemd even beside containers whose GPUs a hook injected")
	flags.StringVar(&options.KubeletConfig, "kubelet-config", "", "the kubelet's --config `FILE`, where it is not running")
	flags.StringVar(&options.KubeletConfigDir, "kubelet-config-dir", "", "the kubelet's --config-dir `DIR`, where it is not running")
	flags.StringVar(&options.KubeletUnit, "kubelet-unit", "", "the kubelet's systemd `UNIT` (default: the running kubelet's, else kubelet.service)")
}

// newGateApplyCommand is what the host's setup unit runs.
func newGateApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "apply",
		Short:   "Carry out the installer's journal",
		Example: "  stowage gate apply",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return thisHost(cmd).Apply(cmd.Context()) },
	}
}

func thisHost(cmd *cobra.Command) *install.Host {
	return install.NewHost(install.Workloads{
		Rejections: func(ctx context.Context) ([]admission.Rejection, error) {
			return restart.OnHost(ctx, control.DefaultSocket, "/")
		},
		HookedGPUs: func(ctx context.Context) ([]string, error) {
			runtime, err := cri.Dial(kubelet.ReachRuntime("/"))
			if err != nil {
				return nil, err
			}
			defer func() { _ = runtime.Close() }()
			return workload.HookedGPUs(ctx, runtime, os.DirFS("/"))
		},
		RemoveImage: removeUnusedImage, Migration: askMigration, ExpectKubelet: expectKubelet,
	}, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
}

func removeUnusedImage(ctx context.Context, socket, ref string) error {
	runtime, err := cri.Dial(socket)
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close() }()
	store := runtime.ImageStore("/")
	img, present, err := store.Image(ctx, ref)
	if present {
		_, err = imageuse.RemoveUnused(ctx, store, img)
	}
	return err
}

func changeHost(cmd *cobra.Command, options install.Options, change func(*install.Host, context.Context, install.Options) (install.Outcome, error)) error {
	if os.Geteuid() != 0 {
		return errors.New("this changes the node's units and its kubelet: run it as root")
	}
	var outcome install.Outcome
	var err error
	if install.InPod() {
		args := strings.Fields(cmd.CommandPath())[1:]
		cmd.Flags().Visit(func(f *pflag.Flag) { args = append(args, "--"+f.Name+"="+f.Value.String()) })
		outcome, err = install.OnHost(cmd.Context(), args...)
	} else {
		outcome, err = change(thisHost(cmd), cmd.Context(), options)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), outcome)
	return err
}
