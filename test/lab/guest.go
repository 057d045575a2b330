package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/test/lab/wire"
)

// Run runs a shell script as root in the guest, with -e, and returns its standard
// output without the last newline. A failure's error holds the standard error.
// The guest has coreutils, systemctl, journalctl, ip, ps, ctr and busybox.
func (l *Lab) Run(ctx context.Context, script string) (string, error) {
	body, err := l.request(ctx, wire.GuestSocket, http.MethodPost, "/run", []byte(script))
	if err != nil {
		return "", err
	}
	var result wire.Result
	if err := json.Unmarshal(body, &result); err != nil {
		return "", err
	}
	if result.ExitCode != 0 {
		err = fmt.Errorf("in the guest, %q: exit status %d: %s", script, result.ExitCode, bytes.TrimSpace(result.Stderr))
	}
	return strings.TrimSuffix(string(result.Stdout), "\n"), err
}

// ReadFile returns a file of the guest without its last newline, far more cheaply
// than Run. The error for a missing file is fs.ErrNotExist.
func (l *Lab) ReadFile(ctx context.Context, path string) (string, error) {
	data, err := l.readFile(ctx, path)
	return strings.TrimSuffix(string(data), "\n"), err
}

func (l *Lab) readFile(ctx context.Context, path string) ([]byte, error) {
	return l.request(ctx, wire.GuestSocket, http.MethodGet, "/file?path="+url.QueryEscape(path), nil)
}

// WriteFile writes a file in the guest, and makes its folder.
func (l *Lab) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	_, err := l.request(ctx, wire.GuestSocket, http.MethodPut, fmt.Sprintf("/file?path=%s&mode=%o", url.QueryEscape(path), mode), data)
	return err
}

// Reboot restarts the guest on the same disk, and waits until its kubelet has reported the new boot.
func (l *Lab) Reboot(ctx context.Context) error {
	// One --force skips the orderly stop of each container.
	return l.RebootBy(ctx, "systemctl reboot --force")
}

// RebootBy is Reboot with the guest's command for it.
func (l *Lab) RebootBy(ctx context.Context, command string) error {
	before, err := l.bootID(ctx)
	if err != nil {
		return err
	}
	// The delay lets the answer out.
	if _, err := l.Run(ctx, "sync; systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms "+command); err != nil {
		return err
	}
	err = Wait(ctx, "the guest to reboot", func(ctx context.Context) error {
		now, err := l.bootID(ctx)
		if err == nil && now == before {
			return errors.New("it is still up")
		}
		return err
	})
	if err != nil {
		return err
	}
	return l.WaitNode(ctx)
}

// WaitNode waits until the Node is Ready in the guest's present boot, and takes pods.
func (l *Lab) WaitNode(ctx context.Context) error {
	return Wait(ctx, "the node to be Ready", func(ctx context.Context) error {
		node, err := l.Node(ctx)
		if err != nil {
			return err
		}
		if ready := Condition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
			return fmt.Errorf("%s: %s", ready.Reason, ready.Message)
		}
		for _, taint := range node.Spec.Taints {
			if taint.Key == corev1.TaintNodeNotReady {
				return errors.New("it is still tainted")
			}
		}
		boot, err := l.bootID(ctx)
		if err == nil && boot != node.Status.NodeInfo.BootID {
			return errors.New("its status is from an earlier boot")
		}
		return err
	})
}

// Node returns the guest's Node.
func (l *Lab) Node(ctx context.Context) (*corev1.Node, error) {
	return l.Client.CoreV1().Nodes().Get(ctx, NodeName, metav1.GetOptions{})
}

// Condition returns a condition of a Node, or the zero value.
func Condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// bootID gives up early, since QEMU accepts connections for a guest that is down.
func (l *Lab) bootID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return l.ReadFile(ctx, "/proc/sys/kernel/random/boot_id")
}

func (l *Lab) request(ctx context.Context, socket, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://lab"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Client{Transport: l.transport(socket)}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("%s: %w", bytes.TrimSpace(data), fs.ErrNotExist)
	case resp.StatusCode != http.StatusOK:
		return nil, errors.New(string(bytes.TrimSpace(data)))
	}
	return data, err
}
