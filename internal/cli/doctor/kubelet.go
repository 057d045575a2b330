package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/report"
)

var kubeletUnread = unknown("the kubelet's settings were not read")

func (e *exam) checkKubelet(context.Context) Check {
	switch k := e.kubelet; {
	case errors.Is(e.kubeletErr, kubelet.ErrNotFound):
		return warning("no kubelet runs, so unset fields take its defaults").
			fix("start the kubelet; from a pod it is seen only with hostPID")
	case k == nil:
		return warning("%v; unset fields take its defaults", e.kubeletErr).fix("correct that file, or set each field that you need in Stowage's")
	case e.node != nil:
		return ok("%s, process %d, configured by %s", e.node.Status.NodeInfo.KubeletVersion, k.PID, cmp.Or(k.ConfigFile, k.ConfigDir, "flags"))
	default:
		return ok("process %d, configured by %s", k.PID, cmp.Or(k.ConfigFile, k.ConfigDir, "flags"))
	}
}

func (e *exam) checkPolicy(context.Context) Check {
	if e.kubelet == nil {
		return kubeletUnread
	}
	c := e.kubelet.Config
	const leave = "drain the node, set the kubelet's %s, delete %s/%s and restart the kubelet"
	switch {
	case c.CPUManagerPolicy == "static" && e.cgroupVersion == 1:
		return failed("the kubelet runs cpuManagerPolicy: static, so it makes the grants, and on cgroup v1 Stowage then cannot keep pods off reserved CPUs").
			fix(leave, "cpuManagerPolicy to none", e.kubelet.RootDir, "cpu_manager_state")
	case c.CPUManagerPolicy == "static":
		return warning("the kubelet runs cpuManagerPolicy: static, so it makes the grants, and Stowage only keeps pods off reserved CPUs").
			fix(leave, "cpuManagerPolicy to none", e.kubelet.RootDir, "cpu_manager_state")
	case c.MemoryManagerPolicy == "Static":
		return warning("the kubelet runs memoryManagerPolicy: Static, so Stowage pins no memory").
			fix(leave, "memoryManagerPolicy to None", e.kubelet.RootDir, "memory_manager_state")
	}
	return ok("the kubelet pins neither CPUs nor memory")
}

// allocatable returns thousandths of a CPU: those that the kubelet reports, or else those that its settings lead to.
func (e *exam) allocatable() (allocatable, capacity int64, known bool) {
	if e.node != nil {
		return admission.KubeletCPU(e.node), e.node.Status.Capacity.Cpu().MilliValue(), true
	}
	own, err := new(config.File).Resolve(e.kubelet)
	capacity = int64(e.machine.Online.Len()) * 1000
	return capacity - own.UnallocatableMilliCPU(), capacity, e.kubelet != nil && err == nil
}

func (e *exam) checkAllocatable(context.Context) Check {
	allocatable, _, known := e.allocatable()
	if !known {
		return unknown("neither the Node nor the kubelet's settings were read")
	}
	if e.node != nil { // the scheduler goes by this
		allocatable = e.node.Status.Allocatable.Cpu().MilliValue()
	}
	c, reserved := e.settings.CPU, e.reserved.CPUs
	has := fmt.Sprintf("allocatable is %s CPUs", resource.NewMilliQuantity(allocatable, resource.DecimalSI))
	left := int64(e.machine.Online.Difference(reserved).Len())
	remedy := fmt.Sprintf("set reservedSystemCPUs: %q in the kubelet's configuration, and restart the kubelet", reserved.String())
	switch {
	case !c.Enabled || !c.Static() || reserved.IsEmpty():
		return ok("%s, and Stowage withholds none", has)
	case e.node != nil && slices.ContainsFunc(e.node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Reason == report.ReasonWithheld }):
		return ok("%s, of which the placeholder pod requests those that pods cannot use", has)
	case c.CPUManagerPolicyOptions.Placement().StrictReservation && allocatable > left*1000:
		return warning("%s, but with CPUs %s reserved pods can use %d, so the scheduler can overfill the node", has, reserved, left).fix("%s", remedy)
	case allocatable/1000 > left:
		return warning("%s, but with CPUs %s reserved only %d can be granted, so the scheduler can send pods that do not fit", has, reserved, left).fix("%s", remedy)
	}
	return ok("%s, which leaves out the reserved CPUs %s", has, reserved)
}

func (e *exam) checkResize(context.Context) Check {
	const gate = "InPlacePodVerticalScaling"
	if e.gateOff(gate, "1.33") {
		return failed("this kubelet does not resize pods in place").
			fix("turn on the feature gate %s in the kubelet and the API server; it is on by default from 1.33", gate)
	}
	if e.cgroupVersion == 1 {
		return warning("cgroup v1 cannot drop the file cache that blocks a memory shrink").fix("boot the node with systemd.unified_cgroup_hierarchy=1")
	}
	if e.node == nil {
		return unknown("the kubelet resizes in place from 1.33, and only the Node tells its version: %v", e.nodeErr).fix("give --kubeconfig and --node-name")
	}
	return ok("the kubelet resizes pods in place")
}

// gateOff reports whether a feature gate of the kubelet is known to be off.
func (e *exam) gateOff(gate, onFrom string) bool {
	if e.kubelet != nil {
		if on, set := e.kubelet.Config.FeatureGates[gate]; set {
			return !on
		}
	}
	if e.node == nil {
		return false
	}
	v, err := version.ParseGeneric(e.node.Status.NodeInfo.KubeletVersion)
	return err == nil && v.LessThan(version.MustParseGeneric(onFrom))
}

func (e *exam) checkVolumes(context.Context) Check {
	const gate, chartRoot = "MutableCSINodeAllocatableCount", "/var/lib/kubelet"
	switch {
	case e.gateOff(gate, "1.35"):
		return warning("the kubelet runs without %s; if the API server does too, counts can be reported but not changed", gate).
			fix("turn that feature gate on in the API server; it is on by default from 1.35")
	case e.kubelet == nil:
		return kubeletUnread
	case e.kubelet.RootDir != chartRoot && !e.AsAgent:
		return warning("CSI drivers register under %s, which the chart does not mount by default", e.kubelet.RootDir).
			fix("set the chart value host.kubeletRoot=%s", e.kubelet.RootDir)
	}
	// In the agent's pod this is the chart's mount.
	dir := filepath.Join(e.kubelet.RootDir, "plugins_registry")
	at := e.onHost(dir)
	if e.AsAgent {
		at = filepath.Join(e.Root, dir)
	}
	if _, err := os.Stat(at); err != nil {
		return failed("CSI drivers cannot be found: %v", err).fix("set the chart value host.kubeletRoot=%s", e.kubelet.RootDir)
	}
	return ok("CSI drivers register in %s", dir)
}
