// Package handover lets an agent whose pod is replaced serve its node until its successor is ready to.
//
// A DaemonSet's own surge would do that too, but on a full node the scheduler preempts a workload for the second,
// critical pod. So the DaemonSet deletes the old pod first, and that one asks for an overlap only where there is room.
// Elsewhere it removes its pod from the API, and goes on: a kubelet leaves a container the grace period that it began to stop it with.
package handover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/internal/guard"
	"stowage.dev/stowage/internal/host"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/notify"
)

const (
	// presence is in the run folder. A successor holds it while it lacks only the host's lock.
	presence = "successor.lock"
	// grantsFile is beside it while a predecessor waits, and says which containers that would grant to.
	grantsFile = "handover.json"
	// leaveSelector takes a pod out of its DaemonSet, which then makes the next without waiting for it to end.
	leaveSelector = `{"metadata":{"labels":{"app.kubernetes.io/instance":null}}}`

	// arrivalWait is for room, and then for a successor to be bound after each way of asking for one. None comes after an uninstall.
	arrivalWait = 5 * time.Second
	// replacementWait is for the next successor after one has gone, which shows that a rollout is under way.
	replacementWait = 30 * time.Second
	// stopTime is the part of the grace period that is left for stopping.
	stopTime = 15 * time.Second
	poll     = 50 * time.Millisecond
)

// Announce tells the agent that has the host's lock that this one is ready for it, until the result is closed.
func Announce(runDir string) (io.Closer, error) { return host.Hold(filepath.Join(runDir, presence)) }

// Predecessor is an agent whose pod is being deleted.
type Predecessor struct {
	Pod    *corev1.Pod
	RunDir string
	// Grants is empty unless the agent enforces.
	Grants guard.Grants
	// Node and Pods return what the API server last said of this node.
	Node        func() (*corev1.Node, bool)
	Pods        func() []*corev1.Pod
	PatchStatus func(ctx context.Context, namespace, name string, patch []byte) error
	// Evict removes a pod from the API at once. The agent's token ends with its own.
	Evict func(context.Context, *corev1.Pod) error
}

// Await returns nil once a successor waits for the host's lock, and otherwise why none does.
func (p Predecessor) Await(ctx context.Context) error {
	owner := metav1.GetControllerOf(p.Pod)
	if p.succeeded() {
		return nil
	} else if owner == nil || p.Pod.DeletionGracePeriodSeconds == nil {
		return errors.New("no controller replaces the pod")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*p.Pod.DeletionGracePeriodSeconds)*time.Second-stopTime)
	defer cancel()
	grants, _ := json.Marshal(p.Grants) // it holds only booleans
	if err := host.ReplaceFile(filepath.Join(p.RunDir, grantsFile), grants); err != nil {
		return err
	}
	defer func() { _ = host.RemoveFile(filepath.Join(p.RunDir, grantsFile)) }() // the next handover replaces one that stays
	// One that is being deleted counts, as when a bad image is rolled back: the DaemonSet makes the next once that has gone.
	isBound := func() bool {
		return p.succeeded() || slices.ContainsFunc(p.Pods(), func(pod *corev1.Pod) bool {
			next := metav1.GetControllerOfNoCopy(pod)
			return next != nil && next.UID == owner.UID && pod.UID != p.Pod.UID
		})
	}
	if err := p.makeRoom(ctx, isBound); err != nil {
		return err
	}
	for wait := arrivalWait; !p.succeeded(); wait = replacementWait {
		if !within(ctx, wait, isBound) {
			return errors.New("no other agent's pod is bound to the node")
		}
		if !notify.Sleep(ctx, poll) {
			return errors.New("the next agent has not become ready within the pod's grace period")
		}
	}
	return nil
}

// makeRoom has the DaemonSet start the next pod. It keeps its own, and so its token, if the next is bound beside that.
// One of the same version is not, since it claims the same port.
func (p Predecessor) makeRoom(ctx context.Context, isBound func() bool) error {
	if within(ctx, arrivalWait, p.hasRoom) {
		brief, cancel := context.WithTimeout(ctx, arrivalWait)
		defer cancel()
		if err := p.PatchStatus(brief, p.Pod.Namespace, p.Pod.Name, []byte(leaveSelector)); err != nil {
			return fmt.Errorf("leave the DaemonSet: %w", err)
		}
		if within(ctx, arrivalWait, isBound) {
			return nil
		}
	}
	brief, cancel := context.WithTimeout(ctx, arrivalWait)
	defer cancel()
	if err := p.Evict(brief, p.Pod); err != nil {
		return fmt.Errorf("make room for the next agent's pod: %w", err)
	}
	return nil
}

func (p Predecessor) succeeded() bool { return host.IsHeld(filepath.Join(p.RunDir, presence)) }

// hasRoom allows for a successor that requests twice as much.
func (p Predecessor) hasRoom() bool {
	node, seen := p.Node()
	if !seen {
		return false
	}
	free := admission.Unrequested(node.Status.Allocatable, p.Pods())
	for name, amount := range admission.Charge(p.Pod) {
		if left := free[name]; left.MilliValue() < 2*amount.MilliValue() {
			return false
		}
	}
	return true
}

// within reports whether holds comes true in that time.
func within(ctx context.Context, wait time.Duration, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for !holds() {
		if !notify.Sleep(ctx, poll) {
			return false
		}
	}
	return true
}
