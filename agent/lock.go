package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"stowage.dev/stowage/internal/handover"
	"stowage.dev/stowage/internal/notify"
)

// lockHost waits until no other agent runs on the host. Closing the file, or dying, lets the next one in.
// Where one does run, as during an upgrade, it calls prepare until that returns true, and then tells that one.
// It returns nil, nil if ctx ends first.
func lockHost(ctx context.Context, dir string, prepare func() (ready bool), log *slog.Logger) (*os.File, error) {
	file, err := openLock(dir)
	if err != nil {
		return nil, err
	}
	for first, ready := true, false; ; first = false {
		locked, err := tryLock(file)
		if locked {
			return file, nil
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if !ready && prepare() {
			ready = true
			if presence, err := handover.Announce(dir); err == nil { // without it the other one only stays for longer
				defer func() { _ = presence.Close() }()
			}
		}
		if first {
			log.Info("Another agent runs on this node; waiting for it to stop", "lock", file.Name(), "ready", ready)
		}
		if !notify.Sleep(ctx, 20*time.Millisecond) {
			return nil, file.Close()
		}
	}
}

func openLock(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, "agent.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the host lock, which needs root: %w", err)
	}
	return file, nil
}

func tryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
		return false, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return err == nil, nil
}

// signLock leaves the holder's name in the file, where it outlasts the holder.
func signLock(file *os.File, holder string) error {
	_, err := file.WriteAt([]byte(holder), 0)
	return errors.Join(err, file.Truncate(int64(len(holder))))
}
