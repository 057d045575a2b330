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

func TestOnlyCPUsAndChangedFilesAreWrittenAgain(t *testing.T) {
	files := NewFiles(t.TempDir())
	for _, step := range []struct {
		contents
		writes int
	}{{contents{"2-7", "0-1", "0-1"}, 3}, {contents{"3-7", "0-1", "0-1"}, 1}, {contents{"4-7", "1", "0-1"}, 2}, {contents{"4-7", "1", "1"}, 2}} {
		writes := 0
		files.label = func(path string) {
			if path != files.sharedDir {
				writes++
			}
		}
		if err := files.write(files.sharedDir, step.contents); err != nil || writes != step.writes {
			t.Errorf("%v took %d writes, want %d (%v)", step.contents, writes, step.writes, err)
		}
		for name, want := range map[string]string{"cpus": step.cpus, "nodes": step.nodes, "mems": step.mems} {
			if got, err := os.ReadFile(filepath.Join(files.sharedDir, name)); string(got) != want+"\n" {
				t.Errorf("%s has %q, want %s (%v)", name, got, want, err)
			}
		}
	}
}
