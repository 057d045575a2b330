package queue

import (
	"crypto/sha256"
	"fmt"

	"github.com/distribution/reference"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// handlerAnnotation picks containerd's snapshotter when the request names no runtime handler.
const handlerAnnotation = "io.containerd.cri.runtime-handler"

// invalidImage stands for a name that does not parse, which could hold anything, a password too.
const invalidImage = "(invalid reference)"

// Request is one caller's wish for an image.
type Request struct {
	// Background gives the request the lowest priority.
	Background bool

	key      key
	image    string
	registry string
	pod      gateapi.Pod
}

// key is equal for requests that may share a pull. The kubelet takes a
// successful pull as proof of access, so it covers the credentials.
type key struct {
	digest    [sha256.Size]byte
	namespace string
}

// NewRequest describes a CRI pull. It keeps only a digest of the credentials.
func NewRequest(req *runtimeapi.PullImageRequest) Request {
	spec, sandbox := req.GetImage(), req.GetSandboxConfig()
	meta := sandbox.GetMetadata()
	r := Request{
		image: invalidImage,
		pod:   gateapi.Pod{UID: meta.GetUid(), Namespace: meta.GetNamespace(), Name: meta.GetName()},
	}
	name := spec.GetImage()
	if named, err := reference.ParseDockerRef(name); err == nil {
		name = named.String()
		r.image, r.registry = name, gateapi.Registry(reference.Domain(named))
	}
	// The wire form includes credential fields newer than this binary. Marshal
	// fails only on invalid UTF-8, and such a request shares with nobody.
	auth, err := proto.MarshalOptions{Deterministic: true}.Marshal(req.GetAuth())
	if err != nil {
		auth = fmt.Appendf(nil, "%p", req)
	}
	// No credentials at all lets containerd use the node's own; empty ones do not.
	r.key.digest = sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t %q %q",
		name, spec.GetRuntimeHandler(), sandbox.GetAnnotations()[handlerAnnotation], spec.GetImageRef(),
		req.GetAuth() == nil, auth, []byte(req.ProtoReflect().GetUnknown())))
	return r
}

// Image is the normalised name, safe to show.
func (r Request) Image() string { return r.image }

// WithinNamespace returns a request that merges only with pulls for pods of the same namespace.
func (r Request) WithinNamespace() Request {
	r.key.namespace = r.pod.Namespace
	return r
}
