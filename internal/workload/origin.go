package workload

import (
	"path"
	"strings"
)

// OwnerAnnotation goes into the runtime's record of a container, and says who gave it cpusets
// at its creation. There it outlasts the agent and the runtime.
const OwnerAnnotation = "stowage.dev/cpuset-owner"

// The values of OwnerAnnotation.
const (
	OwnerAgent = "stowage"
	OwnerNone  = "none"
)

// Origin is what is known of where a container's cpusets came from.
type Origin struct {
	// Owner is the value of OwnerAnnotation, or "".
	Owner string
	// Noted is true if an agent has noted that it, or a static kubelet, set them after the creation.
	Noted bool
	// FromHook and FromKubelet are true if they are known to be from a hook, or the kubelet, at the creation.
	FromHook, FromKubelet bool
	// Unmounted is true if it lacks the CPU files although they could have been mounted.
	// They mark a grant that has no Owner.
	Unmounted bool
}

// Foreign reports whether the cpusets in record are another plugin's. Without a sign either way, a set
// of a grant's size is the agent's, since a grant that is not taken back strands its CPUs.
func (o Origin) Foreign(record Resources) bool {
	switch {
	case record.CPUs.IsEmpty() && record.Mems.IsEmpty(), o.Owner == OwnerAgent, o.Noted, o.FromKubelet:
		return false
	case o.Owner != "":
		return true
	}
	return o.Unmounted && (o.FromHook || record.CPUs.Len() != record.WholeCPUs())
}

// MountPoint is where a container finds the files cpus, nodes and mems.
const MountPoint = "/run/stowage"

// CanMount is false when the container has a volume at, above or below MountPoint:
// the mount would hide that, write into it, or fail if it is read-only.
func CanMount(mounts []string) bool {
	for _, mount := range mounts {
		mount = strings.TrimSuffix(path.Clean("/"+mount), "/")
		if below(mount, "/var/run") {
			mount = mount[len("/var"):]
		}
		if below(MountPoint, mount) || below(mount, MountPoint) {
			return false
		}
	}
	return true
}

func below(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/')
}
