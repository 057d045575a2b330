package imagegc

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// canonical gives all spellings of a reference one form: the bare hash for an
// ID or a digest, else the full tagged name. A digest names its content in any
// repository. Text that is no reference stays as it is.
func canonical(ref string) string {
	if _, digest, ok := strings.Cut(ref, "@"); ok {
		ref = digest
	}
	if isID(ref) {
		return strings.TrimPrefix(ref, "sha256:")
	}
	if isFull(ref) {
		return ref
	}
	if named, err := reference.ParseDockerRef(ref); err == nil {
		return named.String()
	}
	return ref
}

// isFull spares the parser the names that runtimes list, which is most of a pass's time.
func isFull(ref string) bool {
	host, path, _ := strings.Cut(ref, "/")
	if host == "index.docker.io" || host == "docker.io" && !strings.Contains(path, "/") {
		return false
	}
	return strings.ContainsAny(host, ".:") && repository(path) != path
}

func isID(ref string) bool {
	hash := strings.TrimPrefix(ref, "sha256:")
	return len(hash) == 64 && isHex(hash)
}

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

// repository strips the tag and the digest from ref.
func repository(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndexByte(ref, ':'); colon > strings.LastIndexByte(ref, '/') {
		return ref[:colon]
	}
	return ref
}

// withoutRegistry turns docker.io/library/nginx:1 and quay.io/nginx:1 into nginx:1.
func withoutRegistry(name string) string {
	_, rest, _ := strings.Cut(name, "/")
	return strings.TrimPrefix(rest, "library/")
}

// keys returns the canonical form of everything that names img.
func (img Image) keys() []string {
	keys := slices.Concat([]string{img.ID}, img.Tags, img.Digests)
	for i, name := range keys {
		keys[i] = canonical(name)
	}
	return keys
}

// looksImported reports whether img has a name that no pull gave it. A pull
// records a digest beside each tag. An archive import records none, or one
// under import-<date>, and local builds are named localhost/….
func (img Image) looksImported() bool {
	var pulled []string
	for _, digest := range img.Digests {
		repo := repository(digest)
		if !strings.HasPrefix(repo, "localhost/") && !strings.HasPrefix(repo, "docker.io/library/import-") && !strings.HasPrefix(repo, "import-") {
			pulled = append(pulled, repo)
		}
	}
	return img.InventedDigests || len(pulled) == 0 || slices.ContainsFunc(img.Tags, func(tag string) bool {
		return !slices.Contains(pulled, repository(tag))
	})
}

// index finds the images that a reference may mean.
type index struct {
	exact map[string][]string // canonical form to IDs
	short map[string][]string // tag without its registry to IDs
}

func newIndex(size int) index {
	return index{exact: make(map[string][]string, 3*size), short: make(map[string][]string, size)}
}

func (x index) add(id string, keys []string) {
	for _, key := range keys {
		x.exact[key] = append(x.exact[key], id)
		if short := withoutRegistry(key); short != "" {
			x.short[short] = append(x.short[short], id)
		}
	}
}

// resolve returns the IDs for ref. Without an exact match it returns every
// image that a runtime could take ref for: runtimes accept the start of an ID,
// and some look for a name without a registry in registries of their own choice.
func (x index) resolve(ref string) []string {
	key := canonical(ref)
	if ids := x.exact[key]; ids != nil || isID(key) {
		return ids
	}
	var ids []string
	if strings.HasPrefix(key, "docker.io/") && !strings.HasPrefix(ref, "docker.io/") {
		ids = slices.Clone(x.short[withoutRegistry(key)])
	}
	if prefix := strings.TrimPrefix(ref, "sha256:"); len(prefix) >= shortestID && isHex(prefix) {
		for key, found := range x.exact {
			if strings.HasPrefix(key, prefix) {
				ids = append(ids, found...)
			}
		}
	}
	return ids
}

// shortestID is the length to which tools abbreviate an image ID.
const shortestID = 12
