// Package host says where the node keeps things, and writes the agent's own files there.
package host

// These paths are relative to the folder that holds the host's sys and proc.
const (
	// Root is the host's own root folder, which a pod reaches through the first process.
	Root = "proc/1/root"
	// Cgroups is where the cgroups are mounted.
	Cgroups = "sys/fs/cgroup"
	// PossibleCPUs lists every CPU that the machine could have.
	PossibleCPUs = "sys/devices/system/cpu/possible"
	// KubeletDir is the kubelet's folder under Root, unless it is told otherwise.
	KubeletDir = "/var/lib/kubelet"
)

// What a node keeps while Stowage holds its kubelet's policies.
const (
	// MigrationDir is in the agent's state folder, and MigrationRecord exists for just that time.
	MigrationDir    = "migration"
	MigrationRecord = MigrationDir + "/record.json"
	// HandBackDir is in the agent's run folder. It has the present grants as the kubelet's checkpoints.
	HandBackDir = "handback"
)
