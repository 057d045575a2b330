package imagegc

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// pattern is one entry of the keep list or of the warm list.
type pattern struct {
	text   string
	reason Reason
	key    string         // the canonical form of a plain reference
	repo   string         // the full name of a repository whose every version is meant
	idHead string         // set when the text could be an abbreviated ID
	glob   *regexp.Regexp // nil for a plain reference
}

var globText = regexp.MustCompile(`^[\w.:/@*?-]+$`)

func parsePattern(text string, reason Reason) (pattern, error) {
	p := pattern{text: text, reason: reason}
	if !strings.ContainsAny(text, "*?") {
		if _, err := reference.ParseAnyReference(text); err != nil {
			return p, fmt.Errorf("%q is no image reference (%w); write it like nginx:1.27 or registry.example/team/*", text, err)
		}
		if p.key = canonical(text); reason == KeepList && repository(text) == text && !isID(text) {
			p.repo = repository(p.key)
		}
		if head := strings.TrimPrefix(text, "sha256:"); len(head) >= shortestID && isHex(head) {
			p.idHead = head
		}
		return p, nil
	}
	if !globText.MatchString(text) || strings.Contains(text, "//") {
		return p, fmt.Errorf("%q is no image pattern; use the characters of a reference, with * and ? as the only wildcards", text)
	}
	// repo:* means every version, also those pulled by digest, which have no tag.
	expr := regexp.QuoteMeta(strings.TrimSuffix(text, ":*"))
	expr = strings.NewReplacer(`\*`, `.*`, `\?`, `.`).Replace(expr)
	var err error
	p.glob, err = regexp.Compile("^" + expr + "$")
	return p, err
}

// matches takes keys from img.keys, to parse each name only once.
func (p pattern) matches(img Image, keys []string) bool {
	inRepo := func(name string) bool { return repository(name) == p.repo }
	if p.repo != "" && (slices.ContainsFunc(keys, inRepo) || slices.ContainsFunc(img.Digests, inRepo)) {
		return true
	}
	if p.glob == nil {
		return slices.Contains(keys, p.key) || p.idHead != "" && strings.HasPrefix(keys[0], p.idHead)
	}
	return slices.ContainsFunc(img.Tags, p.matchesName) || slices.ContainsFunc(img.Digests, p.matchesName)
}

// matchesName tries each spelling of name, with and without its version.
func (p pattern) matchesName(name string) bool {
	spellings := []string{name}
	if path, ok := strings.CutPrefix(name, "docker.io/"); ok {
		short := strings.TrimPrefix(path, "library/")
		spellings = append(spellings, path, short, "docker.io/"+short, "index."+name)
	}
	return slices.ContainsFunc(spellings, func(s string) bool {
		return p.glob.MatchString(s) || p.glob.MatchString(repository(s))
	})
}
