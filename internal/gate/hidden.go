package gate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"google.golang.org/grpc/status"
	gateapi "stowage.dev/stowage/internal/gate/api"
)

// hidden is the images that were pre-pulled with Stowage's own login. The kubelet checks a pod's credentials
// only for an image that it lacks or has pulled itself, so the gate shows these as absent until it has.
type hidden struct {
	// dir is "" for a gate that cannot hide.
	dir string
	// mu orders changes. Look-ups need only images.
	mu     sync.Mutex
	images atomic.Pointer[[]gateapi.HiddenImage]
}

// Hidden returns the images that the gate with that state folder hides.
func Hidden(dir string) ([]gateapi.HiddenImage, error) {
	images, err := load[[]gateapi.HiddenImage](dir, hiddenFile)
	if images == nil {
		return nil, err
	}
	return *images, nil
}

func (h *hidden) open(dir string) error {
	images, err := Hidden(dir)
	if h.images.Store(&images); err == nil {
		h.dir = dir
	}
	return err
}

func (h *hidden) list() []gateapi.HiddenImage { return *h.images.Load() }

// change drops first, so that a name can give way to its ID in one step.
func (h *hidden) change(change gateapi.Hide) error {
	if h.dir == "" {
		return status.Error(codes.FailedPrecondition, "this gate has no state folder, so it cannot hide an image across a restart")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	images := slices.DeleteFunc(slices.Clone(h.list()), func(image gateapi.HiddenImage) bool {
		return slices.Contains(change.Drop, image) || slices.Contains(change.Add, image)
	})
	images = append(images, change.Add...)
	err := save(h.dir, hiddenFile, images)
	if err == nil || len(change.Add) == 0 { // on a full disk a pod must still get the image that it has pulled
		h.images.Store(&images)
	}
	return err
}

// covering returns the entries that hide the image in a reply to ImageStatus.
func (h *hidden) covering(reply []byte) (found []gateapi.HiddenImage) {
	var decoded runtimeapi.ImageStatusResponse
	if len(h.list()) == 0 || proto.Unmarshal(reply, &decoded) != nil || decoded.GetImage() == nil {
		return nil
	}
	image := decoded.GetImage()
	for _, entry := range h.list() {
		name, _ := normalise(entry.Name)
		if entry.ID == image.GetId() || entry.ID == "" && slices.Contains(slices.Concat(image.GetRepoTags(), image.GetRepoDigests()), name) {
			found = append(found, entry)
		}
	}
	return found
}

// reveal ends the hiding of an image that the kubelet has pulled.
func (g *Gate) reveal(ctx context.Context, pulled string) {
	if len(g.hidden.list()) == 0 {
		return
	}
	request, err := proto.Marshal(&runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: pulled}})
	if err != nil {
		return
	}
	r, err := g.invoke(ctx, runtimeapi.ImageService_ImageStatus_FullMethodName, request)
	if found := g.hidden.covering(r.message); err == nil && len(found) > 0 {
		err = g.hidden.change(gateapi.Hide{Drop: found})
	}
	if err != nil {
		g.options.Log.Warn("the kubelet may have to ask the registry for an image again", "error", err)
	}
}
