package cri

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"google.golang.org/grpc/codes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"google.golang.org/grpc/status"
	"stowage.dev/stowage/imagegc"
)

// imageCallTimeout is the kubelet's default limit on every call but a pull.
const imageCallTimeout = 2 * time.Minute

// ImageStore is a runtime's images and their users. It is safe for concurrent use.
type ImageStore struct {
	client   *Client
	images   runtimeapi.ImageServiceClient
	hostRoot string
	// name is the runtime's, once it has answered.
	name atomic.Pointer[string]

	volumes   remembered // container ID to the images that it mounts
	sandboxes remembered // sandbox ID to its image
}

var _ imagegc.Runtime = (*ImageStore)(nil)

// ImageStore returns the runtime's image store. hostRoot is where this process
// sees the runtime's root directory: "/" on the host itself.
func (c *Client) ImageStore(hostRoot string) *ImageStore {
	return &ImageStore{client: c, images: runtimeapi.NewImageServiceClient(c.conn), hostRoot: hostRoot}
}

// Images lists every image.
func (s *ImageStore) Images(ctx context.Context) ([]imagegc.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
	defer cancel()
	reply, err := s.images.ListImages(ctx, &runtimeapi.ListImagesRequest{})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	images, invents := make([]imagegc.Image, len(reply.GetImages())), s.inventsDigests(ctx)
	for i, img := range reply.GetImages() {
		images[i] = toImage(img, invents)
	}
	return images, nil
}

// Image looks up a reference or an ID. It returns false if the runtime has no such image.
func (s *ImageStore) Image(ctx context.Context, ref string) (imagegc.Image, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
	defer cancel()
	reply, err := s.images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: ref}})
	if err != nil {
		return imagegc.Image{}, false, fmt.Errorf("look up image %s: %w", ref, err)
	}
	return toImage(reply.GetImage(), s.inventsDigests(ctx)), reply.GetImage() != nil, nil
}

// inventsDigests is true for CRI-O, and while the runtime has not said what it is.
func (s *ImageStore) inventsDigests(ctx context.Context) bool {
	if s.name.Load() == nil {
		reply, err := s.client.runtime.Version(ctx, &runtimeapi.VersionRequest{})
		if err != nil && status.Code(err) != codes.Unimplemented {
			return true
		}
		s.name.Store(new(reply.GetRuntimeName()))
	}
	return *s.name.Load() == "cri-o"
}

func toImage(img *runtimeapi.Image, inventedDigests bool) imagegc.Image {
	return imagegc.Image{ID: img.GetId(), Tags: img.GetRepoTags(), Digests: img.GetRepoDigests(), Size: img.GetSize(), Pinned: img.GetPinned(), InventedDigests: inventedDigests}
}

// Pull pulls an image and returns the runtime's reference to it. auth may be nil.
// Only ctx limits how long it takes.
func (s *ImageStore) Pull(ctx context.Context, ref string, auth *runtimeapi.AuthConfig) (string, error) {
	reply, err := s.images.PullImage(ctx, &runtimeapi.PullImageRequest{Image: &runtimeapi.ImageSpec{Image: ref}, Auth: auth})
	if err != nil {
		return "", fmt.Errorf("pull %s: %w", ref, err)
	}
	return reply.GetImageRef(), nil
}

// Remove removes an image with all its names. The runtime does not check whether it is in use or pinned.
func (s *ImageStore) Remove(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
	defer cancel()
	if _, err := s.images.RemoveImage(ctx, &runtimeapi.RemoveImageRequest{Image: &runtimeapi.ImageSpec{Image: id}}); err != nil {
		return fmt.Errorf("remove image %s: %w", id, err)
	}
	return nil
}

// Disk measures the filesystem that holds the images. The runtime's own figures
// are cached and lack the capacity, so it supplies only the path.
func (s *ImageStore) Disk(ctx context.Context) (imagegc.Disk, error) {
	ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
	defer cancel()
	reply, err := s.images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return imagegc.Disk{}, fmt.Errorf("find the image filesystem: %w", err)
	}
	filesystems := reply.GetImageFilesystems()
	if len(filesystems) == 0 || filesystems[0].GetFsId().GetMountpoint() == "" {
		return imagegc.Disk{}, errors.New("the runtime names no image filesystem")
	}
	mountpoint := filesystems[0].GetFsId().GetMountpoint()
	// An absolute symbolic link on the host must not lead to this process's own root.
	path, err := securejoin.SecureJoin(s.hostRoot, mountpoint)
	var stat syscall.Statfs_t
	if err == nil {
		err = syscall.Statfs(path, &stat)
	}
	if err != nil {
		return imagegc.Disk{}, fmt.Errorf("measure the image filesystem %s under %s: %w", mountpoint, s.hostRoot, err)
	}
	unit := uint64(stat.Frsize) //nolint:gosec // A block size is positive.
	return imagegc.Disk{Capacity: stat.Blocks * unit, Available: stat.Bavail * unit}, nil
}
