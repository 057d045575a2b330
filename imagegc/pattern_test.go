package imagegc

import "testing"

func TestPatternMatches(t *testing.T) {
	nginx, old, app := pulled("nginx"), pulled("nginx:1.25"), pulled("registry.example:5000/team/sub/app:v1")
	untagged := Image{ID: nginx.ID, Digests: nginx.Digests}
	for _, tc := range []struct {
		pattern string
		image   Image
		want    bool
	}{
		{"nginx", nginx, true},
		{"docker.io/library/nginx:latest", nginx, true},
		{"index.docker.io/nginx", nginx, true},
		{"nginx", old, true},
		{"nginx", pulled("quay.io/nginx"), false},
		{"nginx@" + digestOf("nginx"), nginx, true},
		{"nginx:other@" + digestOf("nginx"), nginx, true},
		{"nginx:latest@" + digestOf("another"), nginx, false},
		{nginx.ID, nginx, true},
		{nginx.ID[7:], nginx, true},
		{nginx.ID[7:19], nginx, true},
		{nginx.ID[:19], nginx, true},
		{nginx.ID, old, false},
		{"nginx:*", old, true},
		{"nginx:*", untagged, true},
		{"nginx:*", pulled("nginx-exporter"), false},
		{"docker.io/nginx:1.2?", old, true},
		{"library/nginx:1.*", old, true},
		{"nginx:1.*", pulled("nginx:125"), false},
		{"registry.example:5000/team/*", app, true},
		{"registry.example:5000/te/*", app, false},
		{"registry.example:*/team/*", app, true},
		{"*/app", app, true},
		{"*/app:v2", app, false},
		{"*", untagged, true},
	} {
		p, err := parsePattern(tc.pattern, KeepList)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.matches(tc.image, tc.image.keys()); got != tc.want {
			t.Errorf("%q on %v: got %t", tc.pattern, tc.image, got)
		}
	}
}
