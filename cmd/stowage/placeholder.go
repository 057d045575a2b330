package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"stowage.dev/stowage/internal/kube"
	"stowage.dev/stowage/internal/placeholder"
)

func newPlaceholderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "placeholder",
		Short:   "Wait, as the chart's placeholder pod",
		Example: "  stowage placeholder",
		Hidden:  true,
		Args:    cobra.NoArgs,
	}
	process := placeholder.Process{Root: os.DirFS("/"), SizeFile: "/etc/stowage/millicpus", Log: slog.Default()}
	cmd.Flags().StringVar(&process.AgentHealth, "agent-health", "", "the URL of the agent's liveness probe; with it the pod evicts itself if the kubelet restarts without the agent")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if process.AgentHealth == "" {
			<-cmd.Context().Done()
			return nil
		}
		config, err := rest.InClusterConfig()
		if err != nil {
			return fmt.Errorf("find the API server; run in a pod: %w", err)
		}
		api, err := kube.New(config)
		if err != nil {
			return err
		}
		own := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME"), UID: types.UID(os.Getenv("POD_UID"))}}
		process.Evict = func(ctx context.Context) error { return api.EvictAtOnce(ctx, own) }
		process.Run(cmd.Context())
		<-cmd.Context().Done() // the kubelet stops it
		return nil
	}
	return cmd
}
