package report

import (
	"fmt"
	"slices"

	"stowage.dev/stowage/cpuset"
)

// NoiseRoute is where the control socket serves Noise, which takes a few seconds.
const NoiseRoute = "/noise"

// Noise is the answer to `stowage noise`.
type Noise struct {
	// Seconds is the length of the sample.
	Seconds float64      `json:"seconds"`
	Grants  []GrantNoise `json:"grants"`
}

// GrantNoise is what disturbed one container during the sample.
type GrantNoise struct {
	Pod                 string     `json:"pod"`
	Container           string     `json:"container"`
	CPUs                cpuset.Set `json:"cpus"`
	InvoluntarySwitches int64      `json:"involuntarySwitches"`
	RunQueueWaitSeconds float64    `json:"runQueueWaitSeconds"`
	ThrottledSeconds    float64    `json:"throttledSeconds"`
	RemoteMemoryBytes   int64      `json:"remoteMemoryBytes"`
	// Intruders come most frequent first.
	Intruders []Intruder `json:"intruders"`
}

// Intruder is something else that ran on a grant.
type Intruder struct {
	// Kind is "process", "kernel thread" or "interrupt".
	Kind  string `json:"kind"`
	Name  string `json:"name"`
	Count int64  `json:"count"`
	// Fix is the setting that removes it.
	Fix string `json:"fix"`
}

// Of returns the part about one pod, or all for "".
func (n Noise) Of(pod string) (Noise, error) {
	n.Grants = slices.DeleteFunc(n.Grants, func(g GrantNoise) bool { return pod != "" && g.Pod != pod })
	if pod != "" && len(n.Grants) == 0 {
		return n, fmt.Errorf("no container of %s runs on a grant; `stowage explain` says why", pod)
	}
	return n, nil
}
