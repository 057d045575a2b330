// Package settings keeps the settings in force: the file, the node's pool and the mode, fitted to the machine and its kubelet.
package settings

import (
	"fmt"
	"strings"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/placement"
)

// ModeLabel on the Node overrides the file's mode.
const ModeLabel = "stowage.dev/mode"

// Order is an order to release the node, which overrides the file and the mode label.
type Order uint8

// The orders.
const (
	NoOrder Order = iota
	// ClusterOrder is the annotation on the agent's pod.
	ClusterOrder
	// NodeOrder is from `stowage release` on the node.
	NodeOrder
)

// Snapshot is the settings in force, fitted to this node. It never changes.
type Snapshot struct {
	// Generation counts snapshots, from 1.
	Generation uint64
	Host
	// File is what Config comes from.
	File   *config.File
	Config config.Settings
	// Mode is from the Order, else the Node's label, else the file.
	Mode  config.Mode
	Order Order
	// HandsBack is true while a release waits for the kubelet to take its policies back. Until then Mode is Enforce.
	HandsBack   bool
	Reservation config.Reservation
	Policy      placement.Policy
	// PolicyErr says why the CPU settings do not fit the machine as it is now. The other duties go on.
	PolicyErr error
	// Digest is of the file that was last read, good or bad.
	Digest string
}

// Fit resolves a file on a host. It fails only if that cannot be done at all.
func Fit(file *config.File, h Host) (*Snapshot, error) {
	resolved, err := file.Resolve(h.Kubelet)
	if err != nil {
		return nil, err
	}
	return fitResolved(file, resolved, h), nil
}

func fitResolved(file *config.File, resolved config.Settings, h Host) *Snapshot {
	s := &Snapshot{Host: h, File: file, Config: resolved}
	s.Mode, _ = modeOf(resolved.Mode, h.Node.Mode)
	var err error
	if s.Reservation, err = resolved.Reservation(h.Machine, h.Node.Capacity-h.Node.Allocatable); err == nil {
		s.Policy = resolved.Policy(h.Machine, s.Reservation.CPUs)
		_, err = placement.New(h.Machine, s.Policy)
	}
	if resolved.CPU.Enabled {
		s.PolicyErr = err
	}
	return s
}

func fitDefaults(h Host) (*Snapshot, error) {
	file, err := config.Parse("defaults", []byte("apiVersion: stowage.dev/v1alpha1\nkind: StowageConfiguration\n"))
	if err != nil {
		return nil, err
	}
	return Fit(file, h)
}

// modeOf reads a label that names no mode as observe: it was meant to override something.
func modeOf(file config.Mode, label string) (config.Mode, error) {
	switch mode := config.Mode(strings.ToLower(label)); mode {
	case "":
		return file, nil
	case config.Enforce, config.Observe, config.Release:
		return mode, nil
	}
	return config.Observe, fmt.Errorf("the node label %s is %q, so the agent only observes; set it to enforce, observe or release", ModeLabel, label)
}

// check returns why new settings must not replace working ones, or nil.
func (s *Snapshot) check() error {
	if !s.Config.CPU.Enabled || s.AwaitsNode() {
		return nil
	}
	if err := s.Config.Check(s.Machine, s.Reservation); err != nil {
		return err
	}
	return s.PolicyErr
}

// AwaitsNode is true while only the Node could say how many CPUs are reserved.
func (s *Snapshot) AwaitsNode() bool {
	return !s.Node.Seen && s.Reservation.Source == config.SourceNone
}

// InDoubt is true while the node's labels, which the API server has not shown, may choose other settings.
// The mode label that was stored is not in doubt when it says to observe.
func (s *Snapshot) InDoubt() bool {
	labelled, _ := modeOf(config.Enforce, s.Node.Mode)
	return labelled != config.Observe && !s.Node.Seen && s.File != nil && s.File.HasNodePools()
}

// Releases is true from the order to release the node, through any handback.
func (s *Snapshot) Releases() bool { return s.Mode == config.Release || s.HandsBack }
