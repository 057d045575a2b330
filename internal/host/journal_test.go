package host

import (
	"io/fs"
	"path/filepath"
	"testing"
)

func TestJournal(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "mask")
	appends := func(suffix string) []Setting {
		return []Setting{{path, func(original string) string { return original + suffix }}}
	}
	holds := func(want string) {
		t.Helper()
		if got, _ := readSetting(path); got != want {
			t.Errorf("the setting is %q, want %q", got, want)
		}
	}
	journal := Journal{File: filepath.Join(dir, "journal"), Write: WriteSetting}
	apply := func(j Journal, settings []Setting) {
		defer func() { _ = recover() }()
		if failed, err := j.Apply(settings); err != nil || len(failed) > 0 {
			t.Error(failed, err)
		}
	}
	diesBefore, diesAfter := journal, journal
	diesBefore.Write = func(string, string) error { panic("killed") }
	diesAfter.Write = func(path, value string) error { panic(WriteSetting(path, value)) }

	for _, last := range []Journal{journal, diesBefore, diesAfter} {
		_ = WriteSetting(path, "host")
		apply(journal, appends("+a"))
		holds("host+a")
		apply(last, appends("+b"))
		apply(last, nil)
		apply(journal, nil)
		if holds("host"); !journal.IsEmpty() {
			t.Error("the journal is not empty")
		}
	}
	apply(journal, appends("+a"))
	_ = WriteSetting(path, "another's")
	apply(journal, nil)
	holds("another's")

	journal.Write = func(string, string) error { return fs.ErrPermission }
	if failed, _ := journal.Apply(appends("+a")); failed[path] == nil || !journal.IsEmpty() {
		t.Errorf("a setting that cannot change gives %v", failed)
	}
}
