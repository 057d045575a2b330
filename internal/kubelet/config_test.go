package kubelet

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFilesPastALimitAreRefused(t *testing.T) {
	many := map[string]string{"proc/7/cmdline": commandLine("kubelet --config-dir=/d")}
	for i := range maxDropIns + 1 {
		many[fmt.Sprintf("proc/7/root/d/%d.conf", i)] = "{}"
	}
	large := map[string]string{"proc/7/cmdline": commandLine("kubelet --config=/k"), "proc/7/root/k": "{}" + strings.Repeat(" ", maxFileBytes)}
	for want, files := range map[string]map[string]string{"/d: more than 1000 drop-ins": many, "/k: larger than 4 MiB": large} {
		if _, err := Running(hostTree(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The lab's TestRuntimesDropInsMergeAsInTheKubelet holds the same rules to a real kubelet.
func TestDropInsMergeOntoTheDefaultEvictionThresholds(t *testing.T) {
	for _, c := range []struct{ main, dropIn, want string }{
		{"{}", "evictionHard: {memory.available: 1Gi}", "15%"},
		{"evictionHard: {nodefs.available: 5%}", "mergeDefaultEvictionSettings: true", ""},
		{"{evictionHard: {nodefs.available: 5%}, mergeDefaultEvictionSettings: true}", "mergeDefaultEvictionSettings: false", "15%"},
		{"{}", "evictionHard: {imagefs.available: null}", ""},
		{"{}", "evictionHard: null", ""},
	} {
		k, err := FromFiles(fstest.MapFS{"config.yaml": {Data: []byte(c.main)}, "d/1.conf": {Data: []byte(c.dropIn)}}, "/config.yaml", "/d")
		if err != nil || k.Config.HardEviction("imagefs.available") != c.want {
			t.Errorf("%s under %s gives %v (%v), want imagefs.available %q", c.main, c.dropIn, k.Config.EvictionHard, err, c.want)
		}
	}
}
