package host

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Setting is one of the kernel's files, and what it should hold.
type Setting struct {
	Path string
	// Want derives the value from the one that the host gave it. It returns that where nothing is to change.
	Want func(original string) string
}

// Journal changes the kernel's settings so that they can be put back, even by another process. Each change is noted before it is made.
// The file belongs on a tmpfs: a reboot resets the settings too.
type Journal struct {
	File string
	// Write changes one setting.
	Write func(path, value string) error
}

type change struct {
	Original string `json:"original"`
	// Ours are the values that the setting may have from this journal: the last, and the one before if a crash came between them.
	Ours []string `json:"ours"`
}

func readSetting(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(string(data)), err
}

// Apply makes the settings, and puts back every other that it has changed, unless someone else has changed that since.
// It returns why each setting that it could not change has failed, by path.
func (j Journal) Apply(settings []Setting) (failed map[string]error, err error) {
	noted := map[string]change{}
	if data, err := os.ReadFile(j.File); err == nil {
		_ = json.Unmarshal(data, &noted) // it is replaced whole, so it is never damaged
	}
	wants := map[string]func(string) string{}
	for path := range noted {
		wants[path] = func(original string) string { return original }
	}
	for _, s := range settings {
		wants[s.Path] = s.Want
	}
	failed, before, writes := map[string]error{}, map[string]change{}, map[string]string{}
	for path, want := range wants {
		now, err := readSetting(path)
		if err != nil {
			if _, was := noted[path]; !was {
				failed[path] = err
			}
			continue
		}
		original := now
		if slices.Contains(noted[path].Ours, now) {
			original = noted[path].Original
		}
		if value := want(original); value != now {
			before[path], writes[path] = change{original, []string{now, value}}, value
		} else if now != original {
			before[path] = change{original, []string{now}}
		}
	}
	if err := j.save(before); err != nil {
		return failed, err
	}
	for path, value := range writes {
		if err := j.Write(path, value); err != nil {
			failed[path] = err
		}
		now, _ := readSetting(path)
		if c := before[path]; now == c.Original || value == c.Original && failed[path] == nil {
			delete(before, path)
		} else {
			before[path] = change{c.Original, []string{now}}
		}
	}
	return failed, j.save(before)
}

func (j Journal) save(changes map[string]change) error {
	if len(changes) == 0 {
		return RemoveFile(j.File)
	}
	data, _ := json.Marshal(changes) // it cannot fail on strings
	return UpdateFile(j.File, data)
}

// IsEmpty reports whether nothing is left to put back.
func (j Journal) IsEmpty() bool {
	_, err := os.Stat(j.File)
	return errors.Is(err, fs.ErrNotExist)
}

// WriteSetting writes a file of proc or sys.
func WriteSetting(path, value string) error { return os.WriteFile(path, []byte(value+"\n"), 0o644) }
