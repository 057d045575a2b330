package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Release names the Helm release, and so the DaemonSet, ConfigMap and ServiceAccount.
const Release = "stowage"

// Install installs or upgrades the chart and image of BuildArtifacts, and waits until
// the agent is ready and has acted on config, the text of its file. Values are
// arguments of --set. Reloading is live unless a value says otherwise, and no gate, placeholder or guard is
// installed, so a call that changes only config takes seconds and keeps the agent's process.
func (l *Lab) Install(ctx context.Context, config string, values ...string) error {
	if err := l.Upgrade(ctx, config, values...); err != nil {
		return err
	}
	if err := l.WaitConfig(ctx); err != nil {
		return err
	}
	return l.WaitAgent(ctx)
}

// Upgrade is Install without the waiting.
func (l *Lab) Upgrade(ctx context.Context, config string, values ...string) error {
	artifacts, err := l.pushAgent(ctx)
	if err != nil {
		return err
	}
	file := l.path("config.yaml")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	args := []string{
		"upgrade", Release, artifacts.Chart(), "--install", "--create-namespace", "--reset-values", "--history-max=2",
		"--set=liveReload=true,minReadySeconds=0,pullGate.install=false,placeholder.enabled=false,configOverrides.guardTimeout=0s,image.repository=" + AgentRepository, "--set-string=image.tag=" + l.agentTag,
		"--set-file=config=" + file,
	}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	_, err = l.Helm(ctx, args...)
	return err
}

// Uninstall takes the agent away, if it is there, and leaves on the node all that it did.
func (l *Lab) Uninstall(ctx context.Context) error {
	if _, err := l.Helm(ctx, "uninstall", Release, "--ignore-not-found", "--no-hooks"); err != nil {
		return err
	}
	return l.WaitNoAgent(ctx)
}

// WaitNoAgent waits until the agent's pod is gone, and its process, which can outlast that.
func (l *Lab) WaitNoAgent(ctx context.Context) error {
	return Wait(ctx, "the agent to go", func(ctx context.Context) error {
		pods, err := l.agentPods(ctx)
		if len(pods) > 0 {
			return errors.New("its pod is still there")
		}
		if err == nil {
			_, err = l.Run(ctx, "test ! -e /run/stowage/agent.lock || flock --nonblock /run/stowage/agent.lock true")
		}
		return err
	})
}

// WaitAgent waits until the DaemonSet's present version runs and is ready.
func (l *Lab) WaitAgent(ctx context.Context) error {
	return Wait(ctx, "the agent to be ready", func(ctx context.Context) error {
		pod, err := l.rolledOut(ctx)
		if err != nil || Status(pod, "stowage").Ready {
			return err
		}
		status, err := l.Report(ctx)
		return errors.Join(fmt.Errorf("its pod is not ready, and it says %s: %s", status.Reason, status.Message), err)
	})
}

// rolledOut returns the agent's pod if it is of the DaemonSet's present version, and runs.
func (l *Lab) rolledOut(ctx context.Context) (*corev1.Pod, error) {
	set, err := l.Client.AppsV1().DaemonSets(Namespace).Get(ctx, Release, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pod, err := l.AgentPod(ctx)
	if err != nil {
		return nil, err
	}
	if set.Status.ObservedGeneration != set.Generation || set.Status.UpdatedNumberScheduled != 1 || pod.DeletionTimestamp != nil {
		return nil, errors.New("the rollout has not reached the node")
	}
	if status := Status(pod, "stowage"); status.State.Running == nil {
		return nil, fmt.Errorf("%s, before that %s", &status.State, &status.LastTerminationState)
	}
	return pod, nil
}

// WaitConfig waits until the agent has applied or rejected what the ConfigMap holds.
func (l *Lab) WaitConfig(ctx context.Context) error {
	configMap, err := l.Client.CoreV1().ConfigMaps(Namespace).Get(ctx, Release, metav1.GetOptions{})
	if err != nil {
		return err
	}
	want := fmt.Sprintf("%x", sha256.Sum256(append(configMap.BinaryData["config.yaml"], configMap.Data["config.yaml"]...)))
	return Wait(ctx, "the agent to read its configuration", func(ctx context.Context) error {
		pod, err := l.rolledOut(ctx)
		if err != nil {
			return err
		}
		mounted, err := l.readFile(ctx, "/var/lib/kubelet/pods/"+string(pod.UID)+"/volumes/kubernetes.io~configmap/config/config.yaml")
		if err != nil {
			return err
		}
		if fmt.Sprintf("%x", sha256.Sum256(mounted)) != want {
			return errors.Join(errors.New("the kubelet has not updated the file"), l.Nudge(ctx, pod))
		}
		status, err := l.Report(ctx)
		if err != nil {
			return err
		}
		if status.ConfigDigest != want {
			return fmt.Errorf("its configDigest is %q, not %q", status.ConfigDigest, want)
		}
		return nil
	})
}

// Nudge makes the kubelet look at a pod now and not within a minute: it refreshes
// the pod's volumes, and tries again to create its containers.
func (l *Lab) Nudge(ctx context.Context, pod *corev1.Pod) error {
	patch := `{"metadata":{"annotations":{"lab/nudged":"` + strconv.FormatInt(time.Now().Unix()/3, 10) + `"}}}`
	_, err := l.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}
