package nodetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
)

// Systemd implements cgroup.Units. Like the real one it writes all of a unit's files from its record
// when it gets to a change of any property, whether or not the caller still waits.
type Systemd struct {
	// Delay is called before each change to a unit takes effect, and may block. Fail may fail a call instead.
	Delay Hook[func(unit string)]
	Fail  Hook[func() error]
	// NotUnits counts the calls for a folder that is no unit.
	NotUnits atomic.Int32

	// asked holds the units that a client has called Set for.
	asked  sync.Map
	kernel *Kernel
	mu     sync.Mutex
	units  map[string]map[systemd.Name]systemd.Property
}

// NewSystemd returns the manager of a kernel's cgroups. Without a kernel it only keeps its record.
func NewSystemd(kernel *Kernel) *Systemd {
	return &Systemd{kernel: kernel, units: map[string]map[systemd.Name]systemd.Property{}}
}

// Set is a client's call.
func (s *Systemd) Set(ctx context.Context, unit string, properties ...systemd.Property) error {
	if err := s.failure(); err != nil {
		return err
	}
	if !strings.HasSuffix(unit, ".slice") && !strings.HasSuffix(unit, ".scope") {
		s.NotUnits.Add(1)
		return errors.New("Unit name " + unit + " is not valid.")
	}
	s.asked.Store(unit, true)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if delay := s.Delay.get(); delay != nil {
			delay(unit)
		}
		s.Record(unit, properties...)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Get is a client's call.
func (s *Systemd) Get(_ context.Context, unit string, name systemd.Name) (systemd.Property, error) {
	return s.Recorded(unit, name), s.failure()
}

func (s *Systemd) wasSet(unit string) bool {
	_, found := s.asked.Load(unit)
	return found
}

func (s *Systemd) failure() error {
	if fail := s.Fail.get(); fail != nil {
		return fail()
	}
	return nil
}

// Record changes a unit at once.
func (s *Systemd) Record(unit string, properties ...systemd.Property) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.units[unit] == nil {
		s.units[unit] = map[systemd.Name]systemd.Property{}
	}
	for _, p := range properties {
		s.units[unit][p.Name] = p
	}
	s.realize(unit)
}

// Recorded returns a unit's property. One that was never set has no CPUs and no limit.
func (s *Systemd) Recorded(unit string, name systemd.Name) systemd.Property {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, ok := s.units[unit][name]; ok {
		return p
	}
	return systemd.Property{Name: name, Number: systemd.Infinity}
}

// AllowedCPUs returns the cpuset that is recorded for a unit.
func (s *Systemd) AllowedCPUs(unit string) cpuset.Set {
	return s.Recorded(unit, systemd.AllowedCPUs).Set
}

// Reload is a daemon-reload.
func (s *Systemd) Reload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unit := range slices.Sorted(maps.Keys(s.units)) {
		s.realize(unit)
	}
}

// forget drops the record of a unit that has ended.
func (s *Systemd) forget(unit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.units, unit)
	s.asked.Delete(unit)
}

func (s *Systemd) realize(unit string) {
	if s.kernel == nil {
		return
	}
	dir, ok := s.kernel.named(unit)
	if !ok {
		return
	}
	for name, p := range s.units[unit] {
		text := func(divisor uint64) string {
			if p.Number == systemd.Infinity {
				return "max"
			}
			return strconv.FormatUint(p.Number/divisor, 10)
		}
		switch {
		case name == systemd.AllowedCPUs && !p.Set.IsEmpty(): // the kernel refuses to empty the set of a cgroup with processes
			_ = s.kernel.Try(dir, p.Set) // systemd only logs a failure
		case name == systemd.AllowedMemoryNodes:
			s.kernel.setMems(dir, p.Set)
		case name == systemd.CPUQuota:
			s.kernel.Put(dir, "cpu.max", text(1_000_000/period)+" "+strconv.Itoa(period))
		case name == systemd.CPUWeight:
			s.kernel.Put(dir, "cpu.weight", text(1))
		case name == systemd.MemoryMax:
			s.kernel.Put(dir, "memory.max", text(1))
		}
	}
}

func (k *Kernel) setMems(dir string, mems cpuset.Set) {
	for _, name := range []string{"cpuset.mems", "cpuset.mems.effective", "cpuset.effective_mems"} {
		k.Put(dir, name, mems.String())
	}
}

func (k *Kernel) named(name string) (string, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for dir := range k.cpus {
		if strings.HasSuffix(dir, "/"+name) {
			return dir, true
		}
	}
	return "", false
}
