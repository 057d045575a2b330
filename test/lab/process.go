package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/test/lab/wire"
)

// Pause stands for the container of a pod's pause process. No real container can have this name.
const Pause = "(pause)"

// Process is what the guest's kernel says about a process of a pod.
type Process struct {
	// Pod and Container are empty while the API server does not know them yet, or any more.
	Pod, Container string
	PID            int
	Command        string
	// Cgroup is the container's folder, beginning with /sys/fs/cgroup.
	Cgroup string
	// CPUs and Mems are Cpus_allowed_list and Mems_allowed_list.
	CPUs, Mems cpuset.Set
}

// PodCgroup is the folder of the process's pod.
func (p Process) PodCgroup() string { return path.Dir(strings.TrimSuffix(p.Cgroup, "/container")) }

func (p Process) String() string {
	return fmt.Sprintf("%s/%s (%s, pid %d) on CPUs %s", p.Pod, p.Container, p.Command, p.PID, p.CPUs)
}

// Processes lists every process below kubepods, the agent's included, by pid.
func (l *Lab) Processes(ctx context.Context) ([]Process, error) {
	body, err := l.request(ctx, wire.GuestSocket, http.MethodGet, "/tasks", nil)
	if err != nil {
		return nil, err
	}
	var tasks []wire.Task
	if err := json.Unmarshal(body, &tasks); err != nil {
		return nil, err
	}
	pods, err := l.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var processes []Process
	for _, task := range tasks {
		p := Process{PID: task.PID, Command: task.Command, Cgroup: "/sys/fs/cgroup" + task.Cgroup}
		var cpusErr, memsErr error
		p.CPUs, cpusErr = cpuset.Parse(task.CPUs)
		p.Mems, memsErr = cpuset.Parse(task.Mems)
		if err := errors.Join(cpusErr, memsErr); err != nil {
			return nil, err
		}
		p.Pod, p.Container = owner(task, pods.Items)
		processes = append(processes, p)
	}
	slices.SortFunc(processes, func(a, b Process) int { return a.PID - b.PID })
	return processes, nil
}

// Process returns the first process of a running container, or of Pause.
func (l *Lab) Process(ctx context.Context, pod, container string) (Process, error) {
	processes, err := l.Processes(ctx)
	if err != nil {
		return Process{}, err
	}
	for _, p := range processes {
		if p.Pod == pod && p.Container == container {
			return p, nil
		}
	}
	return Process{}, fmt.Errorf("%s/%s has no process", pod, container)
}

func owner(task wire.Task, pods []corev1.Pod) (pod, container string) {
	// systemd's names have underscores where the pod's UID has dashes.
	cgroup := strings.ReplaceAll(task.Cgroup, "_", "-")
	for _, p := range pods {
		if !strings.Contains(cgroup, "pod"+string(p.UID)) {
			continue
		}
		if task.Command == pauseCommand {
			return p.Name, Pause
		}
		for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses) {
			if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && strings.Contains(cgroup, id) {
				return p.Name, status.Name
			}
		}
		return p.Name, ""
	}
	return "", ""
}
