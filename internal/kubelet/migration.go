package kubelet

import "stowage.dev/stowage/internal/host"

// What `stowage migrate` leaves among the kubelet's files.
const (
	// MigrationDropIn is its file in a --config-dir.
	MigrationDropIn = "zz-stowage-migration.conf"
	// MigrationBackupSuffix names the original of a main file that it edited.
	MigrationBackupSuffix = ".before-stowage-migration"
)

// Pins reports whether the kubelet itself grants CPUs or pins memory.
func (c Config) Pins() bool {
	return c.CPUManagerPolicy == "static" || c.MemoryManagerPolicy == "Static"
}

// readBeforeMigration returns nil unless Stowage has taken over the kubelet's policies.
func (k *Kubelet) readBeforeMigration() *Config {
	if k.Config.Pins() {
		return nil
	}
	before := *k
	before.skipDropIn = MigrationDropIn
	if _, err := k.ReadFile(k.ConfigFile + MigrationBackupSuffix); err == nil {
		before.ConfigFile += MigrationBackupSuffix
	} else if k.ConfigDir == "" {
		return nil
	}
	if c, err := before.readConfig(); err == nil && c.Pins() {
		return &c
	}
	return nil
}

// Reread is Next, but also works once k has stopped. It returns k if its files cannot be read.
func (k *Kubelet) Reread() *Kubelet {
	next := *k
	// k's own view of the files went with its process.
	next.PID, next.files = 0, tree{k.files.fsys, host.Root}
	if _, err := next.read("/"); err != nil {
		return k
	}
	return next.Next()
}
