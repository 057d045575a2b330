package images

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/imagegc"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

// askedWindow bridges the time from the kubelet's look at an image to the container.
// That matters for a static pod, which the API server may not know.
const askedWindow = 10 * time.Second

// uses lists what the runtime cannot know: pods and pulls. With an error, the list may be incomplete.
func (d *Duty) uses(ctx context.Context) ([]imagegc.Use, error) {
	pods, current := d.deps.Pods()
	uses := podUses(pods)
	gate, err := d.deps.Gate.StatusWithAsked(ctx)
	if errors.Is(err, gateapi.ErrNoGate) {
		err = nil
	}
	for _, pull := range slices.Concat(gate.Pulls, d.queue.Pulls()) {
		uses = append(uses, imagegc.Use{Image: pull.Image, Reason: imagegc.Pulling})
	}
	// The gate remembers what happened between passes, and while the agent was down.
	var pulled []string
	defer func() { d.seenPulled.Store(&pulled) }()
	for _, asked := range gate.Asked {
		if asked.Pulled {
			pulled = append(pulled, asked.Image)
		}
		use := imagegc.Use{Image: asked.Image, Reason: imagegc.Pulling}
		if ago := time.Since(asked.At); ago > askedWindow {
			use.Ago = ago
		}
		uses = append(uses, use)
	}
	if !current {
		err = errors.New("the API server does not list this node's pods")
	}
	return uses, err
}

// wasPulled reports whether the gate, the kubelet's records or a container that pulls at each start shows img to be from a registry.
func (d *Duty) wasPulled(img imagegc.Image) bool {
	snapshot, _ := d.deps.Snapshot()
	names := func(ref string) bool { return ref == img.ID || slices.Contains(img.Digests, ref) }
	if pulled := d.seenPulled.Load(); pulled != nil && slices.ContainsFunc(*pulled, names) || snapshot.kubeletPulled(img) {
		return true
	}
	pods, _ := d.deps.Pods()
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			return names(status.ImageID) && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
				return c.Name == status.Name && c.ImagePullPolicy == corev1.PullAlways
			})
		})
	})
}

// podUses covers running pods too: a restart needs the image of an init container that is long gone.
func podUses(pods []*corev1.Pod) []imagegc.Use {
	var uses []imagegc.Use
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		add := func(image string) {
			uses = append(uses, imagegc.Use{Image: image, Reason: imagegc.Pod, By: pod.Namespace + "/" + pod.Name})
		}
		for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range list {
				add(list[i].Image)
			}
		}
		for i := range pod.Spec.EphemeralContainers {
			add(pod.Spec.EphemeralContainers[i].Image)
		}
		for i := range pod.Spec.Volumes {
			if image := pod.Spec.Volumes[i].Image; image != nil {
				add(image.Reference)
			}
		}
	}
	return uses
}
