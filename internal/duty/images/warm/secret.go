package warm

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
)

// login is one entry of a Docker configuration file.
type login struct {
	Username      string `json:"username"`
	Password      string `json:"password"`
	Auth          string `json:"auth"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

// credentials returns the logins in file that cover image, the most specific
// first. A missing file has none. No error quotes the file's content.
func credentials(file, image string) ([]*runtimeapi.AuthConfig, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the pull secret: %w", err)
	}
	var config struct {
		Auths map[string]login `json:"auths"`
	}
	if json.Unmarshal(data, &config) != nil || config.Auths == nil {
		return nil, fmt.Errorf(`the pull secret %s is not JSON with an "auths" object; create it with "kubectl create secret docker-registry"`, file)
	}
	scopes := slices.SortedFunc(maps.Keys(config.Auths), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(scopePath(b)), len(scopePath(a))), cmp.Compare(strings.Count(a, "*"), strings.Count(b, "*")), cmp.Compare(a, b))
	})
	var found []*runtimeapi.AuthConfig
	for _, scope := range scopes {
		if !covers(scope, named) {
			continue
		}
		l := config.Auths[scope]
		if l.Auth != "" {
			plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(l.Auth, "="))
			var ok bool
			if l.Username, l.Password, ok = strings.Cut(string(plain), ":"); err != nil || !ok {
				return nil, fmt.Errorf(`in the pull secret %s, "auth" for %s is not the base64 of user:password`, file, reference.Domain(named))
			}
		}
		if l.IdentityToken != "" {
			// containerd would prefer the user name, which is only a placeholder here.
			l.Username, l.Password = "", ""
		}
		found = append(found, &runtimeapi.AuthConfig{Username: l.Username, Password: l.Password, IdentityToken: l.IdentityToken, RegistryToken: l.RegistryToken})
	}
	return found, nil
}

// covers reports whether a key of "auths", such as *.registry.example/team, applies to image.
func covers(scope string, image reference.Named) bool {
	host, _, _ := strings.Cut(withoutScheme(scope), "/")
	host = gateapi.Registry(host)
	// A wildcard stays within one label of the host, and never covers the port.
	labels := strings.NewReplacer(".", "/", ":", "/:", "[", `\[`)
	target := strings.NewReplacer(".", "/", ":", "/:").Replace(gateapi.Registry(reference.Domain(image)))
	if ok, err := path.Match(labels.Replace(host), target); err != nil || !ok {
		return false
	}
	return strings.HasPrefix(reference.Path(image)+"/", scopePath(scope))
}

// scopePath returns the repository prefix of a key with a closing slash, or "" for a whole registry.
func scopePath(scope string) string {
	_, rest, _ := strings.Cut(strings.TrimSuffix(withoutScheme(scope), "/")+"/", "/")
	return strings.TrimPrefix(strings.TrimPrefix(rest, "v1/"), "v2/")
}

func withoutScheme(scope string) string {
	return strings.TrimPrefix(strings.TrimPrefix(scope, "https://"), "http://")
}

// redact returns err's text without auth's secrets, which a registry may echo.
func redact(err error, auth *runtimeapi.AuthConfig) string {
	text := err.Error()
	if auth == nil {
		return text
	}
	basic := base64.StdEncoding.EncodeToString([]byte(auth.GetUsername() + ":" + auth.GetPassword()))
	for _, secret := range []string{basic, auth.GetPassword(), auth.GetIdentityToken(), auth.GetRegistryToken()} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}
