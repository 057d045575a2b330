package agent

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
)

// These files are on nodes, so every later agent must read them.
func TestMemoryOfVersion1(t *testing.T) {
	text := base64.StdEncoding.EncodeToString([]byte("kind: StowageConfiguration\nnodePools: [{name: gpu, nodeSelector: {size: big}, config: {minSharedCPUs: 3}}]"))
	m := memory{t.TempDir()}
	for name, data := range map[string]string{
		"last-good.json":   `{"version": 1, "files": [{"name": "config.yaml", "data": "` + text + `"}], "nodePool": "gpu"}`,
		"node-labels.json": `{"size": "big"}`,
		"mode-label":       "observe",
	} {
		if err := os.WriteFile(filepath.Join(m.dir, name), []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file := m.file()
	if file == nil {
		t.Fatal("the last good configuration does not load")
	}
	if settings, err := file.Resolve(nil); err != nil || settings.MinSharedCPUs != 3 || m.labels()["size"] != "big" || m.mode() != "observe" {
		t.Errorf("got minSharedCPUs %d (%v), labels %v and mode %q", settings.MinSharedCPUs, err, m.labels(), m.mode())
	}
}
