package report

import (
	"fmt"
	"strconv"
	"strings"
)

// Volumes has each CSI driver that is on the node or in the settings.
type Volumes []VolumeDriver

func (v Volumes) describe(t *text) {
	var lines []string
	for _, d := range v {
		if d.State == VolumeNotRegistered {
			lines = append(lines, d.Name+": not on this node")
			continue
		}
		line := fmt.Sprintf("%s: %s (%s)", d.Name, d.Limit(), d.State)
		if d.Wanted != "" {
			line += ", should be " + d.Wanted
		}
		if u := d.Usage; u != nil {
			line += fmt.Sprintf("; of %d slots, interfaces take %d, other disks %d, the reserve %d", u.Slots, u.Interfaces, u.OtherDisks, u.Reserved)
		}
		if d.Error != "" {
			line += "; " + d.Error
		}
		lines = append(lines, line)
	}
	if len(lines) > 0 {
		t.line("Volumes", strings.Join(lines, "\n"))
	}
}

// VolumeState says who keeps a driver's count, or why nobody does.
type VolumeState string

// The states. Those from VolumeDriverFailing on are failures.
const (
	// VolumeReported: nothing asks for the count to be kept.
	VolumeReported VolumeState = "Reported"
	// VolumeAsking: the driver's first answer is awaited.
	VolumeAsking VolumeState = "Asking"
	// VolumeKept: Stowage keeps the count.
	VolumeKept VolumeState = "Kept"
	// VolumeObserved: Stowage would keep the count in enforce mode.
	VolumeObserved VolumeState = "Observed"
	// VolumeKubeletRefreshes: the kubelet keeps the count.
	VolumeKubeletRefreshes VolumeState = "KubeletRefreshes"
	// VolumeNotRegistered: the settings name a driver that this node lacks.
	VolumeNotRegistered VolumeState = "NotRegistered"

	VolumeDriverFailing   VolumeState = "DriverFailing"
	VolumeHardwareUnknown VolumeState = "HardwareUnknown"
	VolumeSlotsIgnored    VolumeState = "SlotsIgnored"
	VolumeRefused         VolumeState = "Refused"
	VolumeContested       VolumeState = "Contested"
)

// Problem explains a failure in words that stay the same while it lasts. It is
// empty for any other state.
func (s VolumeState) Problem() string {
	return map[VolumeState]string{
		VolumeDriverFailing:   "the driver does not answer NodeGetInfo, so the last count stays",
		VolumeHardwareUnknown: "the hardware cannot be counted, so the last count stays",
		VolumeSlotsIgnored:    "the driver counts more volumes than attachSlots leaves, and the kubelet would undo a correction; remove nodeAllocatableUpdatePeriodSeconds from the CSIDriver",
		VolumeRefused:         "the API server refuses to change the count; stowage status has its answer. Before 1.35 it needs the feature gate MutableCSINodeAllocatableCount",
		VolumeContested:       "another writer keeps changing the count, so the agent leaves it alone",
	}[s]
}

// VolumeDriver is the report on one driver.
type VolumeDriver struct {
	Name  string      `json:"name"`
	State VolumeState `json:"state"`
	// Count is the CSINode's; nil is no limit.
	Count *int32 `json:"count"`
	// Wanted is what Count should be, where that is known and differs.
	Wanted string       `json:"wanted,omitempty"`
	Usage  *VolumeUsage `json:"usage,omitempty"`
	// Error is the latest error behind a failure.
	Error string `json:"error,omitempty"`
}

// VolumeUsage is what takes a driver's slots other than its own volumes.
type VolumeUsage struct {
	Slots      int `json:"slots"`
	Interfaces int `json:"networkInterfaces"`
	OtherDisks int `json:"otherDisks"`
	Reserved   int `json:"reserved"`
}

// Limit returns the CSINode's count in words.
func (d VolumeDriver) Limit() string {
	if d.Count == nil {
		return "unlimited"
	}
	return strconv.Itoa(int(*d.Count))
}
