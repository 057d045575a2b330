package workload

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The pod annotations that ask for quieter grants. An operator must allow each.
const (
	// QuietCPUsAnnotation set to "true" moves interrupts and unbound kernel work off the pod's grants.
	QuietCPUsAnnotation = "stowage.dev/quiet-cpus"
	// IsolatedCPUsAnnotation set to "true" ends load balancing among a grant's CPUs.
	IsolatedCPUsAnnotation = "stowage.dev/isolated-cpus"
	// WakeLatencyAnnotation is the microseconds within which the CPUs must wake, which limits their C-states.
	WakeLatencyAnnotation = "stowage.dev/cpu-wake-latency-us"
	// GovernorAnnotation names the CPUs' frequency governor.
	GovernorAnnotation = "stowage.dev/cpu-governor"
)

// CRI-O's annotations for the same things.
const (
	crioInterrupts = "irq-load-balancing.crio.io"
	crioBalancing  = "cpu-load-balancing.crio.io"
	crioCStates    = "cpu-c-states.crio.io"
	crioGovernor   = "cpu-freq-governor.crio.io"
)

// Tuning is what a pod asks of the host for its grants.
type Tuning struct {
	Quiet, Isolated bool
	// WakeLatency is spelled as in a CPU's pm_qos_resume_latency_us, where "n/a" is no latency at all. It is "" for no limit.
	WakeLatency string
	Governor    string
}

var governorName = regexp.MustCompile(`^[a-z0-9_]{1,15}$`)

// TuningOf reads a pod's annotations. Stowage's own come before CRI-O's, and a value that Mistyped names is ignored.
func TuningOf(annotations map[string]string) Tuning {
	if len(annotations) == 0 {
		return Tuning{}
	}
	flag := func(own, crio string) bool {
		if on, err := strconv.ParseBool(annotations[own]); err == nil {
			return on
		}
		return crioDisables(annotations[crio])
	}
	own, _ := wakeLatency(annotations[WakeLatencyAnnotation])
	crio, _ := crioWakeLatency(annotations[crioCStates])
	t := Tuning{Quiet: flag(QuietCPUsAnnotation, crioInterrupts), Isolated: flag(IsolatedCPUsAnnotation, crioBalancing), WakeLatency: cmp.Or(own, crio)}
	if name := cmp.Or(annotations[GovernorAnnotation], annotations[crioGovernor]); governorName.MatchString(name) {
		t.Governor = name
	}
	return t
}

// crioDisables knows "true" as CRI-O's older word for "disable".
func crioDisables(value string) bool {
	return value == "disable" || value == "true" || value == "housekeeping"
}

func wakeLatency(microseconds string) (string, bool) {
	switch n, err := strconv.ParseUint(microseconds, 10, 30); {
	case err != nil:
		return "", false
	case n == 0:
		return "n/a", true
	default:
		return strconv.FormatUint(n, 10), true
	}
}

func crioWakeLatency(value string) (string, bool) {
	if microseconds, ok := strings.CutPrefix(value, "max_latency:"); ok {
		return wakeLatency(microseconds)
	}
	return map[string]string{"disable": "n/a"}[value], value == "disable" || value == "enable"
}

// TunedByCRIO reports whether CRI-O's own hooks would act on a pod's annotations.
func TunedByCRIO(annotations map[string]string) bool {
	return slices.ContainsFunc([]string{crioInterrupts, crioBalancing, crioCStates, crioGovernor}, func(key string) bool { return annotations[key] != "" })
}
