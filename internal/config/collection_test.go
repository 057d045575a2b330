package config

import (
	"testing"

	"stowage.dev/stowage/internal/kubelet"
)

func TestWarmEntriesPrintAsTheyAreWritten(t *testing.T) {
	s := mustSettings(t, "keepWarmImages: [nginx, {image: redis}, {image: app, shared: true}]", nil)
	if got, want := string(encode(t, s.KeepWarmImages)), `["nginx","redis",{"image":"app","shared":true}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhichKeepListsNeedTheGate(t *testing.T) {
	collects := kubeletWith(func(*kubelet.Config) {})
	idle := kubeletWith(func(c *kubelet.Config) { c.ImageGCHighThresholdPercent = 100 })
	for _, tt := range []struct {
		fields       string
		kubelet      *kubelet.Kubelet
		logins, want bool
	}{
		{"imageMaximumGCAge: 1h", collects, true, false},
		{"keepImages: [nginx]", collects, false, true},
		{"keepImages: [nginx]\nimageGCDryRun: true", collects, false, false},
		{"keepImages: [nginx]", idle, true, false},
		{"keepWarmImages: [nginx]", idle, false, false},
		{"keepWarmImages: [nginx]", idle, true, true},
		{"keepWarmImages: [{image: nginx, shared: true}]", idle, true, false},
	} {
		if got := mustSettings(t, tt.fields, tt.kubelet).KeepsNeedGate(tt.kubelet, tt.logins); got != tt.want {
			t.Errorf("%q, logins %t: got %t", tt.fields, tt.logins, got)
		}
	}
}
