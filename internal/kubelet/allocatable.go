package kubelet

import (
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/cpuset"
)

var defaultHardEviction = map[string]string{
	"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%", "imagefs.inodesFree": "5%",
}

// fillEvictionDefaults does what the kubelet does to its main file, before any drop-in.
func (c *Config) fillEvictionDefaults() {
	if c.EvictionHard == nil || c.MergeDefaultEvictionSettings {
		given := c.EvictionHard
		c.EvictionHard = maps.Clone(defaultHardEviction)
		maps.Copy(c.EvictionHard, given)
	}
}

// HardEviction returns the threshold in force for a signal such as memory.available, or "".
func (c Config) HardEviction(signal string) string {
	threshold, listed := c.EvictionHard[signal]
	if !listed && (c.EvictionHard == nil || c.MergeDefaultEvictionSettings) {
		return defaultHardEviction[signal]
	}
	return threshold
}

// Allocatable returns what a kubelet that starts with c makes of a Node's capacity.
func (c Config) Allocatable(capacity corev1.ResourceList) corev1.ResourceList {
	allocatable := corev1.ResourceList{}
	for name, signal := range map[corev1.ResourceName]string{
		corev1.ResourceCPU: "", corev1.ResourceMemory: "memory.available", corev1.ResourceEphemeralStorage: "nodefs.available",
	} {
		whole, ok := capacity[name]
		if !ok {
			continue
		}
		left := whole.DeepCopy()
		for _, amount := range append(c.reserved(name, capacity), amountOf(c.HardEviction(signal), whole)) {
			left.Sub(amount)
		}
		allocatable[name] = left
	}
	pods := int64(c.MaxPods)
	if perCore := int64(c.PodsPerCore) * capacity.Cpu().Value(); perCore > 0 && (pods == 0 || perCore < pods) {
		pods = perCore
	}
	if pods > 0 {
		allocatable[corev1.ResourcePods] = *resource.NewQuantity(pods, resource.DecimalSI)
	}
	return allocatable
}

func (c Config) reserved(name corev1.ResourceName, capacity corev1.ResourceList) []resource.Quantity {
	if listed, _ := cpuset.Parse(c.ReservedSystemCPUs); name == corev1.ResourceCPU && !listed.IsEmpty() {
		return []resource.Quantity{*resource.NewQuantity(int64(listed.Len()), resource.DecimalSI)}
	}
	amounts := []resource.Quantity{amountOf(c.KubeReserved[string(name)], capacity[name]), amountOf(c.SystemReserved[string(name)], capacity[name])}
	for other, pages := range capacity {
		if name == corev1.ResourceMemory && strings.HasPrefix(string(other), corev1.ResourceHugePagesPrefix) {
			amounts = append(amounts, pages)
		}
	}
	return amounts
}

// amountOf reads a quantity or a share of whole. It gives 0 for what is absent or off, which the kubelet also spells 100%.
func amountOf(text string, whole resource.Quantity) resource.Quantity {
	if share, ok := strings.CutSuffix(text, "%"); ok {
		if percent, err := strconv.ParseFloat(share, 64); err == nil && percent < 100 {
			return *resource.NewQuantity(int64(float64(whole.Value())*percent/100), resource.BinarySI)
		}
		return resource.Quantity{}
	}
	amount, _ := resource.ParseQuantity(text) // no kubelet starts on one that does not parse
	return amount
}
