package images

import (
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/imagegc"
	"stowage.dev/stowage/internal/kubelet"
)

// leastFreePercent leaves room on a node whose kubelet never evicts.
const leastFreePercent = 5

func (d *Duty) diskPressure() bool {
	node, seen := d.deps.Node()
	return seen && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeDiskPressure && c.Status == corev1.ConditionTrue
	})
}

// pressurePercent returns the disk usage at which keeping an image could cost a pod, since the
// kubelet begins to evict. Images often share the node's filesystem, so its signal counts too.
func pressurePercent(k kubelet.Config, disk imagegc.Disk) int {
	free := float64(leastFreePercent)
	for _, threshold := range []string{k.HardEviction("imagefs.available"), k.EvictionHard["nodefs.available"], k.EvictionSoft["imagefs.available"], k.EvictionSoft["nodefs.available"]} {
		free = max(free, freePercent(threshold, disk))
	}
	return max(100-int(math.Ceil(free)), 1)
}

// freePercent gives 0 for a threshold that is absent or off, which the kubelet also spells 100%.
func freePercent(threshold string, disk imagegc.Disk) float64 {
	if text, ok := strings.CutSuffix(threshold, "%"); ok {
		if percent, err := strconv.ParseFloat(text, 64); err == nil && percent < 100 {
			return percent
		}
		return 0
	}
	bytes, err := resource.ParseQuantity(threshold)
	if err != nil || disk.Capacity == 0 {
		return 0
	}
	return min(100*bytes.AsApproximateFloat64()/float64(disk.Capacity), 100)
}

// keepMargin is how many percent of the disk before the pins lapse Stowage begins to collect.
const keepMargin = 5

// policy is that of the settings. Where images are kept, thresholds that the file does not set are
// lowered: a default kubelet collects only at the usage at which the pins must give way.
func (d *Duty) policy(snapshot Snapshot) imagegc.Policy {
	p := snapshot.Settings.ImagePolicy()
	if !keeps(p) || snapshot.Settings.SetsThresholds || p.HighPercent == 100 {
		return p
	}
	var disk imagegc.Disk
	if last := d.last.Load(); last != nil {
		disk = last.Disk
	}
	if excess := p.HighPercent - (pressurePercent(snapshot.Kubelet, disk) - keepMargin); excess > 0 && excess < p.LowPercent {
		p.HighPercent, p.LowPercent = p.HighPercent-excess, p.LowPercent-excess
	}
	return p
}

func keeps(p imagegc.Policy) bool { return len(p.Keep)+len(p.Warm) > 0 }
