package agent

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/durable"
)

// memory keeps across restarts what the agent needs when its sources fail: the last good
// configuration for a bad file, and the Node's labels for an API server that is down.
// Losing either is safe.
type memory struct{ dir string }

func (m memory) configPath() string { return filepath.Join(m.dir, "last-good.json") }
func (m memory) modePath() string   { return filepath.Join(m.dir, "mode-label") }
func (m memory) labelsPath() string { return filepath.Join(m.dir, "node-labels.json") }

// file returns nil if none was kept or it no longer loads.
func (m memory) file() *config.File {
	var kept config.Kept
	data, err := os.ReadFile(m.configPath())
	if err != nil || json.Unmarshal(data, &kept) != nil {
		return nil
	}
	file, _ := kept.Load()
	return file
}

func (m memory) keepFile(file *config.File) error { return keepJSON(m.configPath(), file.Keep()) }

// labels returns nil if none were kept.
func (m memory) labels() map[string]string {
	var labels map[string]string
	data, err := os.ReadFile(m.labelsPath())
	if err != nil || json.Unmarshal(data, &labels) != nil {
		return nil
	}
	return labels
}

func (m memory) keepLabels(labels map[string]string) error { return keepJSON(m.labelsPath(), labels) }

func keepJSON[T any](name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replaceFile(name, data)
}

func (m memory) mode() string {
	data, _ := os.ReadFile(m.modePath()) // no file is no label
	return string(data)
}

func (m memory) keepMode(label string) error {
	if label != "" {
		return replaceFile(m.modePath(), []byte(label))
	}
	return durable.Remove(m.modePath())
}

// replaceFile spares the disk a write that would change nothing.
func replaceFile(name string, data []byte) error {
	if old, err := os.ReadFile(name); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return durable.Replace(name, data)
}
