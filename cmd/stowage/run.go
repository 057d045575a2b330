package main

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"stowage.dev/stowage/agent"
)

// heapSampleBytes is Go's default, which main switches off.
const heapSampleBytes = 512 << 10

func newRunCommand() *cobra.Command {
	opts := agent.Options{Version: version}
	var logLevel, installGate string
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run the agent on this node",
		Long: `Run the agent on this node, as root. It follows changes to the configuration
without a restart, and leaves all as it is when it stops.`,
		Example: "  stowage run --config /etc/stowage/config.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var level slog.Level
			if level.UnmarshalText([]byte(logLevel)) != nil {
				return usageError{fmt.Errorf("--log-level is %q; use debug, info, warn or error", logLevel)}
			}
			if opts.AutoInstallPullGate = installGate == "auto"; !opts.AutoInstallPullGate {
				var err error
				if opts.InstallPullGate, err = strconv.ParseBool(installGate); err != nil {
					return usageError{fmt.Errorf("--install-pull-gate is %q; use auto, true or false", installGate)}
				}
			}
			opts.Logger = slog.New(slog.NewJSONHandler(plainJSON{cmd.ErrOrStderr()}, &slog.HandlerOptions{Level: level}))
			// client-go's debug levels would log whole requests.
			klog.SetSlogLogger(slog.New(slog.NewJSONHandler(plainJSON{cmd.ErrOrStderr()}, &slog.HandlerOptions{Level: max(level, slog.LevelInfo)})))
			opts.OnHandover = holdGrace
			tuneGoRuntime(1)
			if opts.Profiling {
				runtime.MemProfileRate = heapSampleBytes
			}
			return agent.Run(cmd.Context(), opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.ConfigFile, "config", "", "the configuration file")
	flags.StringVar(&opts.ConfigDir, "config-dir", "", "a folder of *.conf drop-ins")
	flags.StringVar(&opts.NodeName, "node-name", os.Getenv("NODE_NAME"), "the name of this Node; NODE_NAME sets the default")
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "credentials for the API server, outside a pod")
	flags.StringVar(&opts.Listen, "listen", agent.DefaultListen, "the address of /healthz, /readyz and /metrics")
	flags.StringVar(&opts.RuntimeSocket, "runtime-socket", agent.DefaultRuntimeSocket, "the runtime's CRI socket; the default gives way to the one that the kubelet uses")
	flags.StringVar(&opts.NRISocket, "nri-socket", agent.DefaultNRISocket, "the runtime's NRI socket")
	flags.StringVar(&opts.RunDir, "run-dir", agent.DefaultRunDir, "the folder of the lock, the status socket and the containers' CPU files")
	flags.StringVar(&opts.StateDir, "state-dir", agent.DefaultStateDir, "the folder of what outlives a reboot")
	flags.StringVar(&installGate, "install-pull-gate", "false", "install the pull gate on the host and point the kubelet at it; auto does so if the configuration needs it")
	flags.Lookup("install-pull-gate").NoOptDefVal = "true"
	flags.BoolVar(&opts.Placeholder, "placeholder", false, "keep the start-up taint until the chart's placeholder pod has its size")
	flags.BoolVar(&opts.AllocatablePolicy, "allocatable-policy", false, "rely on the chart's admission policy to keep a starting kubelet from failing pods for the placeholder, and not on a deferred resize")
	flags.BoolVar(&opts.Profiling, "profiling", false, "serve /debug/pprof/ on the status socket, which only root can open")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}
