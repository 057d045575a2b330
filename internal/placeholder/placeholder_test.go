package placeholder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// restartingHost ends its kubelet once that has been found, and calls searched at the next search.
type restartingHost struct {
	fstest.MapFS
	searches int
	kubelet  *exec.Cmd
	searched func()
}

func (h *restartingHost) ReadDir(name string) ([]fs.DirEntry, error) {
	if h.searches++; h.searches > 1 {
		h.searched()
		return nil, nil
	}
	_ = h.kubelet.Process.Kill()
	return h.MapFS.ReadDir(name)
}

func TestOnlyALargePlaceholderWithoutAnAgentGoesAtAKubeletRestart(t *testing.T) {
	for name, tt := range map[string]struct {
		size        string
		gone, hung  bool
		unreachable int
		evictions   int
	}{
		"an agent":         {size: "1999"},
		"no agent":         {size: "1999", gone: true, evictions: 1},
		"a hung agent":     {size: "1999", hung: true, evictions: 1},
		"an outage too":    {size: "1999", gone: true, unreachable: 2, evictions: 3},
		"one that is idle": {size: "200", gone: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			agent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if tt.hung {
					<-r.Context().Done()
				}
			}))
			defer agent.Close()
			kubelet, sizeFile := exec.CommandContext(t.Context(), "sleep", "3600"), filepath.Join(t.TempDir(), "size")
			if err := errors.Join(kubelet.Start(), os.WriteFile(sizeFile, []byte(tt.size), 0o600)); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = kubelet.Wait() }()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			host := &restartingHost{
				MapFS:   fstest.MapFS{fmt.Sprintf("proc/%d/cmdline", kubelet.Process.Pid): {Data: []byte("/usr/bin/kubelet\x00")}},
				kubelet: kubelet, searched: cancel,
			}
			if tt.gone {
				agent.Close()
			}
			evictions := 0
			Process{Root: host, SizeFile: sizeFile, AgentHealth: agent.URL, Log: slog.New(slog.DiscardHandler), Evict: func(context.Context) error {
				if evictions++; evictions <= tt.unreachable {
					return errors.New("connection refused")
				}
				return nil
			}}.Run(ctx)
			if evictions != tt.evictions {
				t.Errorf("it tried %d evictions, want %d", evictions, tt.evictions)
			}
		})
	}
}
