package cgroup

import (
	"context"
	"strconv"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
)

// setTimeout bounds Set's wait for systemd.
const setTimeout = 5 * time.Second

// Value is the content of one cgroup file, and the same as a property of the cgroup's unit.
type Value struct {
	File     File
	Text     string
	property systemd.Property
}

func numberText(n int64) string {
	if n < 0 {
		return "max"
	}
	return strconv.FormatInt(n, 10)
}

func numberProperty(name systemd.Name, n int64) systemd.Property {
	if n < 0 {
		return systemd.Property{Name: name, Number: systemd.Infinity}
	}
	return systemd.Property{Name: name, Number: uint64(n)}
}

// String returns b as CPUMax holds it.
func (b Bandwidth) String() string {
	return numberText(b.Quota) + " " + strconv.FormatUint(b.Period, 10)
}

// QuotaValue returns a value of CPUMax.
func QuotaValue(b Bandwidth) Value {
	perSecond := int64(Unlimited)
	if b.Limited() {
		perSecond = b.perSecond()
	}
	return Value{CPUMax, b.String(), numberProperty(systemd.CPUQuota, perSecond)}
}

// WeightValue returns a value of CPUWeight.
func WeightValue(weight uint64) Value {
	return Value{CPUWeight, numberText(int64(weight)), numberProperty(systemd.CPUWeight, int64(weight))}
}

// MemoryValue returns a value of MemoryMax.
func MemoryValue(limit int64) Value {
	return Value{MemoryMax, numberText(InPages(limit)), numberProperty(systemd.MemoryMax, InPages(limit))}
}

// SetValue returns a value of CPUs or Mems.
func SetValue(file File, set cpuset.Set) Value {
	name := systemd.AllowedCPUs
	if file == Mems {
		name = systemd.AllowedMemoryNodes
	}
	return Value{file, set.String(), systemd.Property{Name: name, Set: set}}
}

// Unit is what Set must know of a cgroup's systemd unit.
type Unit struct {
	// MemoryLimit is the one that systemd writes again with any change.
	MemoryLimit int64
	// Skip keeps the change from systemd, which would apply the unit's device rules again.
	Skip bool
}

// Set writes a value and then tells systemd, which would undo it otherwise. The error is the
// write's. If systemd is not told, SetError says why, and the caller finds the value undone some day.
func (w *Writer) Set(ctx context.Context, g Group, value Value, unit Unit) error {
	if err := g.write(value.File, value.Text); err != nil {
		return err
	}
	if g.scope != "" {
		scope := g.tree.Group(g.scope)
		if have, err := scope.Read(value.File); err != nil || !limits(have) {
			return err
		}
		return w.Set(ctx, scope, value, unit)
	}
	property := value.property
	if g.IsV1() {
		property.Name = v1Properties[property.Name]
	}
	// The check also fails for a slice that the kubelet has removed, which systemd would bring back.
	if !w.tree.Systemd() || !isUnit(g.Dir) || unit.Skip || property.Name == "" || g.CheckMemoryLimit(unit.MemoryLimit, nil) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, setTimeout)
	defer cancel()
	if err := w.sync.set(ctx, g.Dir, property); exists(g.Dir) {
		w.setErr.Store(&err)
	}
	return nil
}

// SetError returns why systemd could not be told of the last Set, or nil.
func (w *Writer) SetError() error {
	if err := w.setErr.Load(); err != nil {
		return *err
	}
	return nil
}
