package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"stowage.dev/stowage/internal/gate"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/gate/install"
	"stowage.dev/stowage/internal/kubelet"
)

func newGateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "gate",
		Short:   "Run, install or remove the image pull gate",
		Long:    "The gate is a proxy between the kubelet and the runtime that limits, merges and orders image pulls.",
		Example: "  sudo stowage gate install\n  sudo stowage gate uninstall",
	}
	cmd.AddCommand(newGateServeCommand(), newGateInstallCommand(), newGateUninstallCommand(), newGateApplyCommand())
	return cmd
}

type gateServeFlags struct {
	config, configDir, listen, upstream, stateDir string
	followKubelet                                 bool
}

func newGateServeCommand() *cobra.Command {
	var flags gateServeFlags
	cmd := &cobra.Command{
		Use:   "serve --config FILE",
		Short: "Serve the CRI image service in front of the runtime's",
		Long: "Serve the CRI image service in front of the runtime's. It needs no agent and no API server.\n" +
			"A tighter limit in the file applies at once, and a looser one after 5 s. While the file has never been\nreadable, the kubelet's own limits hold.",
		Example: "  stowage gate serve --config /etc/stowage/config.yaml --upstream /run/containerd/containerd.sock",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serveGate(cmd.Context(), flags, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		},
	}
	cmd.Flags().StringVar(&flags.config, "config", "", "configuration `FILE`, of which the pull settings are used")
	cmd.Flags().StringVar(&flags.configDir, "config-dir", "", "`DIR` of *.conf drop-ins")
	cmd.Flags().StringVar(&flags.listen, "listen", gateapi.DefaultSocket, "`SOCKET` to serve on, unless systemd passes one")
	cmd.Flags().StringVar(&flags.upstream, "upstream", "", "`SOCKET` of the runtime (default: the kubelet's runtime, else containerd's)")
	cmd.Flags().StringVar(&flags.stateDir, "state-dir", "", "`DIR` that keeps the last good limits, the pins and the hidden images across restarts")
	cmd.Flags().BoolVar(&flags.followKubelet, "follow-kubelet", false, "leave --upstream for the runtime that a connecting kubelet is set up for (implied without --upstream)")
	_ = cmd.MarkFlagRequired("config") // fails only for an unknown flag
	return cmd
}

// provenAfter is how long a gate that gets no calls must live to count as working.
const provenAfter = 5 * time.Second

func serveGate(ctx context.Context, flags gateServeFlags, log *slog.Logger) error {
	tuneGoRuntime(2)
	node := func() *kubelet.Kubelet {
		k, _ := kubelet.Running(os.DirFS("/")) // without one, the defaults hold
		return k
	}
	if flags.upstream == "" {
		flags.followKubelet = true
		flags.upstream = cmp.Or(node(), &kubelet.Kubelet{Config: kubelet.Defaults()}).Config.ContainerRuntimeEndpoint
	}
	proven := func() {
		if starts := os.Getenv(install.StartsVariable); starts != "" {
			_ = os.Remove(starts) // gone already after the first time
		}
	}
	defer time.AfterFunc(provenAfter, proven).Stop()
	// The unit names no folder, since it may have to start an older binary.
	if os.Getenv(install.StartsVariable) != "" {
		flags.stateDir = cmp.Or(flags.stateDir, filepath.Dir(flags.config))
	}
	options := gate.Options{StateDir: flags.stateDir, Upstream: flags.upstream, Version: version, Log: log, Proven: proven}
	if flags.followKubelet {
		options.KubeletUpstream = func() string {
			if k := node(); k != nil {
				return k.OwnImageService()
			}
			return ""
		}
	}
	server, err := gate.New(options)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loaded := make(chan struct{})
	background.Go(func() { server.Follow(ctx, flags.config, flags.configDir, node, loaded) })
	background.Go(func() { server.FeedWatchdog(ctx) })
	// Pulls that queued up at the socket must meet the limits, but a hung disk must not keep the kubelet out.
	select {
	case <-loaded:
	case <-time.After(5 * time.Second):
	}
	listener, err := gate.Listen(flags.listen)
	if err != nil {
		return err
	}
	log.Info("serving", "socket", listener.Addr().String(), "upstream", flags.upstream, "version", version)
	return server.Serve(ctx, listener)
}
