package cpus

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestContainersFilesAreLabelledBeforeTheyAppear(t *testing.T) {
	files, labelled := NewFiles(t.TempDir()), []os.FileInfo{}
	files.label = func(path string) {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		labelled = append(labelled, info)
	}
	if err := files.write(files.sharedDir, contents{"2-3", "0", "0"}); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{".", "cpus", "nodes", "mems"} {
		info, err := os.Stat(filepath.Join(files.sharedDir, name))
		if err != nil || !slices.ContainsFunc(labelled, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			t.Errorf("%s has no label (%v)", name, err)
		}
	}
}
