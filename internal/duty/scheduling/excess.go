package scheduling

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

// excess is the CPUs that allocatable counts and pods cannot use. Amounts are in thousandths.
type excess struct {
	milli, allocatable, usable int64
	// fix is what would make the kubelet count rightly.
	fix string
}

func excessOf(s *settings.Snapshot, rules grants.Rules, node *corev1.Node) excess {
	usable, fix := s.Machine.Online, "restart the kubelet so that it counts the online CPUs"
	if s.Mode != config.Release && rules.Mode != config.Off && rules.Policy.Options.StrictReservation && usable.Overlaps(rules.Policy.Reserved) {
		usable = usable.Difference(rules.Policy.Reserved)
		fix = fmt.Sprintf("set reservedSystemCPUs: %q in the kubelet's configuration", s.Reservation.CPUs.String())
	}
	allocatable, usableMilli := node.Status.Allocatable.Cpu().MilliValue(), int64(usable.Len())*1000
	return excess{max(allocatable-usableMilli, 0), allocatable, usableMilli, fix}
}

func (e excess) condition(withheld withholding) report.Condition {
	message := fmt.Sprintf("allocatable is %s CPUs and pods can use %s", milliCPUs(e.allocatable), milliCPUs(e.usable))
	switch {
	case e.milli == 0:
		return report.NewCondition(report.ExcessAllocatableCondition, false, "AllocatableFits", message)
	case withheld.milli >= notWhole(e.milli) && withheld.refusal == nil:
		return report.NewCondition(report.ExcessAllocatableCondition, false, report.ReasonWithheld, message+"; the placeholder pod requests the rest")
	}
	return report.NewCondition(report.ExcessAllocatableCondition, true, "AllocatableTooHigh", message+"; "+e.fix)
}

func milliCPUs(milli int64) *resource.Quantity {
	return resource.NewMilliQuantity(milli, resource.DecimalSI)
}
