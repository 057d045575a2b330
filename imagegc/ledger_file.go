package imagegc

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"stowage.dev/stowage/internal/host"
)

const ledgerVersion = 1

// maxStoredAge leaves a Duration room to go on counting.
const maxStoredAge = 100 * 365 * 24 * time.Hour

// ledgerFile is the stored form. The checksum covers the bytes of Images,
// because one changed digit is still valid JSON and could be a year.
type ledgerFile struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Images  json.RawMessage `json:"images"`
}

type storedImage struct {
	Names     []string  `json:"names"`
	AgeMillis int64     `json:"ageMillis"`
	LastUsed  time.Time `json:"lastUsed,omitzero"`
	Pulled    bool      `json:"pulled,omitempty"`
}

// openLedger always returns a usable ledger. With an error it is empty, and the
// error says why ages start again.
func openLedger(path string) (*ledger, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newLedger(), nil
	}
	var l *ledger
	if err == nil {
		l, err = decodeLedger(data)
	}
	if err != nil {
		return newLedger(), errors.Join(fmt.Errorf("read %s: %w", path, err), os.Rename(path, path+".unreadable"))
	}
	// A copy that can be neither replaced nor removed may have missed uses.
	l.overstated = true
	if err := l.save(path); l.overstated {
		return newLedger(), err
	}
	return l, nil
}

func decodeLedger(data []byte) (*ledger, error) {
	var file ledgerFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	if file.Version != ledgerVersion {
		return nil, fmt.Errorf("it has version %d, and this program reads version %d", file.Version, ledgerVersion)
	}
	if file.SHA256 != checksum(file.Images) {
		return nil, errors.New("its checksum does not match")
	}
	var images map[string]storedImage
	if err := json.Unmarshal(file.Images, &images); err != nil {
		return nil, err
	}
	l := newLedger()
	for id, img := range images {
		if img.AgeMillis < 0 || img.AgeMillis > maxStoredAge.Milliseconds() {
			return nil, fmt.Errorf("the age of %q is impossible", id)
		}
		age := time.Duration(img.AgeMillis) * time.Millisecond
		l.entries[id] = &entry{keys: img.Names, since: -age, stored: age, lastUsed: img.LastUsed, pulled: img.Pulled}
		l.names.add(id, img.Names)
	}
	return l, nil
}

// save stores l. If that fails while the old copy overstates an age, the old
// copy is removed, which works on a full disk: a restart then begins from zero.
func (l *ledger) save(path string) error {
	err := l.write(path)
	if err == nil || !l.overstated {
		return err
	}
	if discardErr := host.RemoveFile(path); discardErr != nil {
		return errors.Join(err, discardErr)
	}
	l.overstated = false
	for _, e := range l.entries {
		e.stored = 0
	}
	// The old copy may have made room for the new one.
	return l.write(path)
}

func (l *ledger) write(path string) error {
	images := make(map[string]storedImage, len(l.entries))
	for id, e := range l.entries {
		images[id] = storedImage{Names: e.keys, AgeMillis: (l.clock - e.since).Milliseconds(), LastUsed: e.lastUsed.UTC(), Pulled: e.pulled}
		// Until the outcome is known, either copy may be the one on disk.
		e.stored = max(e.stored, l.clock-e.since)
	}
	body, err := json.Marshal(images)
	if err != nil {
		return err
	}
	data, err := json.Marshal(ledgerFile{Version: ledgerVersion, SHA256: checksum(body), Images: body})
	if err != nil {
		return err
	}
	if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
		err = replaceFile(path, data)
	}
	if err != nil {
		return fmt.Errorf("save image ages: %w", err)
	}
	l.overstated = false
	for _, e := range l.entries {
		e.stored = l.clock - e.since
	}
	return nil
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// replaceFile is a variable so that tests can fill the disk.
var replaceFile = host.ReplaceFile
