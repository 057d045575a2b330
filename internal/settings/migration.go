package settings

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"stowage.dev/stowage/internal/host"
)

func (s *Store) seeMigration() (changed bool) {
	_, err := os.Stat(filepath.Join(s.deps.StateDir, host.MigrationRecord))
	was := s.watch.Migrated
	s.watch.Migrated = err == nil
	return s.watch.Migrated != was
}

// ExpectKubelet makes a Snapshot with the kubelet that is about to start, and returns its generation.
func (s *Store) ExpectKubelet(ctx context.Context) (uint64, error) {
	generation := make(chan uint64, 1)
	select {
	case s.expected <- generation:
		return <-generation, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (s *Store) expectKubelet() {
	if k := s.watch.Kubelet; k != nil {
		s.watch.Kubelet, s.watch.pause, s.watch.nextSearch = k.Reread(), 0, time.Time{}
	}
	s.seeMigration()
	_ = s.refit() // health has the error
}
