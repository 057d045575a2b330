package imagegc

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
)

// Resolve asks the runtime what the short names in a policy's lists stand for, and returns image IDs by entry.
// CRI-O looks a name without a registry up in aliases and registries of its own choice, where containerd takes Docker Hub.
func Resolve(ctx context.Context, runtime Runtime, p Policy, images []Image) (map[string][]string, error) {
	r, err := p.compile()
	if err != nil {
		return nil, err
	}
	resolved := map[string][]string{}
	for _, pat := range r.keep {
		if !pat.isShortName() {
			continue
		}
		for _, ref := range pat.spellings(images) {
			img, found, err := runtime.Image(ctx, ref)
			if err != nil {
				return nil, err
			}
			if found {
				resolved[pat.text] = append(resolved[pat.text], pat.sameRepository(img, images)...)
			}
		}
	}
	return resolved, nil
}

func (p pattern) isShortName() bool {
	return p.glob == nil && p.idHead == "" && strings.HasPrefix(p.key, "docker.io/") && !strings.Contains(p.text, "docker.io/")
}

// spellings returns the references to ask about: the entry, and for every version a tag from each repository of its name.
func (p pattern) spellings(images []Image) []string {
	refs := map[string]string{"": p.text}
	for _, img := range images {
		for _, tag := range img.Tags {
			if repo := repository(tag); p.repo != "" && repo != p.repo && path.Base(repo) == path.Base(p.repo) {
				refs[repo] = p.text + strings.TrimPrefix(tag, repo)
			}
		}
	}
	return slices.Sorted(maps.Values(refs))
}

// sameRepository returns found's ID, and for an entry without a version those of the other versions.
func (p pattern) sameRepository(found Image, images []Image) []string {
	ids := []string{found.ID}
	if p.repo == "" || p.matches(found, found.keys()) {
		return ids
	}
	for _, name := range found.Tags {
		version := pattern{repo: repository(name)}
		for _, img := range images {
			if version.matches(img, img.Tags) {
				ids = append(ids, img.ID)
			}
		}
	}
	return ids
}

func (r rules) matches(p pattern, img Image, keys []string) bool {
	return p.matches(img, keys) || slices.Contains(r.resolved[p.text], img.ID)
}
