package cgroup

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

var list = cpuset.MustParse

type fakeUnits struct {
	mu    sync.Mutex
	cpus  map[string]string
	calls int
	err   error
	stall time.Duration
}

func (u *fakeUnits) Set(_ context.Context, unit string, properties ...systemd.Property) error {
	time.Sleep(u.stall)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.calls++; u.err == nil {
		u.cpus[unit] = properties[0].Set.String()
	}
	return u.err
}

func (*fakeUnits) Get(_ context.Context, _ string, name systemd.Name) (systemd.Property, error) {
	return systemd.Property{Name: name, Number: 1 << 20}, nil
}

// rig is a node of 8 CPUs with one Guaranteed pod, which has a pause and a container.
type rig struct {
	*Writer
	t                            *testing.T
	kernel                       *nodetest.Kernel
	units                        *fakeUnits
	burstable, slice, pause, app string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, kernel: nodetest.NewKernel(t, list("0-7")), units: &fakeUnits{cpus: map[string]string{}}}
	tree, err := FindTree(r.kernel.Mount, "")
	if err != nil {
		t.Fatal(err)
	}
	r.Writer = NewWriter(tree.WithFiles(r.kernel), r.units)
	r.burstable, r.slice = tree.classDir(workload.Burstable), tree.PodDir(workload.Pod{UID: "g", QoS: workload.Guaranteed})
	r.pause, r.app = filepath.Join(r.slice, "cri-containerd-pause.scope"), filepath.Join(r.slice, "cri-containerd-app.scope")
	for _, dir := range []string{r.slice, r.pause, r.app} {
		r.kernel.Mkdir(dir)
	}
	return r
}

func layoutOf(fence, pool, grant string) func() (Layout, bool) {
	layout := Layout{Online: list("0-7"), Possible: list("0-15"), Fence: list(fence), Pool: list(pool)}
	pod := Pod{Exclusive: list(grant), Leaves: []Leaf{{ID: "pause", CPUs: list(pool)}, {ID: "app", CPUs: list(grant)}}}
	if grant == "" {
		pod.Leaves[0].CPUs, pod.Leaves[1].CPUs = layout.Online, layout.Online
	}
	layout.Pods = map[string]Pod{"g": pod}
	return func() (Layout, bool) { return layout, true }
}

func (r *rig) mustApply(fence, pool, grant string) {
	r.t.Helper()
	if err := r.Apply(r.t.Context(), layoutOf(fence, pool, grant)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) expect(dir, want string) {
	r.t.Helper()
	if got := r.kernel.Effective(dir).String(); got != want {
		r.t.Errorf("%s runs on %s, want %s", filepath.Base(dir), got, want)
	}
}

func TestApplyPutsPoolsOnParentsAndGrantsOnLeaves(t *testing.T) {
	r := newRig(t)
	r.mustApply("2-7", "4-7", "2-3")
	for dir, want := range map[string]string{r.tree.root: "2-7", r.burstable: "4-7", r.slice: "2-7", r.pause: "4-7", r.app: "2-3"} {
		r.expect(dir, want)
		if got := r.units.cpus[filepath.Base(dir)]; got != want {
			t.Errorf("systemd has %q for %s, want %s", got, filepath.Base(dir), want)
		}
	}
	writes, calls := r.Writes(), r.units.calls
	r.mustApply("2-7", "4-7", "2-3")
	if r.Writes() != writes || r.units.calls != calls {
		t.Error("the same layout was written again")
	}
}

func TestApplyNeverLeavesAnIntersectionEmpty(t *testing.T) {
	r := newRig(t)
	r.mustApply("0-3", "2-3", "0-1")
	r.kernel.AfterWrite.Set(func() {
		if got := r.kernel.Effective(r.app).String(); got != "0-1" && got != "6-7" {
			t.Errorf("between two writes the container ran on %s", got)
		}
		if got := r.kernel.Effective(r.burstable).String(); got != "2-3" && got != "4-5" {
			t.Errorf("between two writes the pool was %s", got)
		}
	})
	r.mustApply("4-7", "4-5", "6-7")
	r.expect(r.app, "6-7")
	r.expect(r.tree.root, "4-7")
}

func TestApplyWritesEveryCPUToInheritAgain(t *testing.T) {
	r := newRig(t)
	r.mustApply("0-7", "0-7", "")
	if r.Writes() != 0 || r.units.calls != 0 {
		t.Errorf("a layout that confines nothing made %d writes and %d calls", r.Writes(), r.units.calls)
	}
	r.mustApply("2-7", "4-7", "2-3")
	r.mustApply("0-7", "0-7", "")
	r.kernel.SetOnline(list("0-9"))
	r.expect(r.app, "0-9")
	r.expect(r.pause, "0-9")
}

func TestApplyTellsSystemdAgainAfterAReset(t *testing.T) {
	r := newRig(t)
	r.mustApply("2-7", "2-7", "")
	r.kernel.Set(r.tree.root, list("0-7"))
	r.units.cpus["kubepods.slice"] = "0-7"
	r.mustApply("2-7", "2-7", "")
	r.expect(r.tree.root, "2-7")
	if got := r.units.cpus["kubepods.slice"]; got != "2-7" {
		t.Errorf("systemd has %s", got)
	}
}

func TestApplyReadsTheEffectiveSetBack(t *testing.T) {
	r := newRig(t)
	r.kernel.SetOnline(list("0-1,4-7"))
	if err := r.Apply(t.Context(), layoutOf("2-7", "4-7", "2-3")); err == nil || !strings.Contains(err.Error(), "runs on CPUs 4-7") {
		t.Errorf("a grant that the kernel ignored gave %v", err)
	}
}

func TestApplyHoldsWhereDBusIsDenied(t *testing.T) {
	r := newRig(t)
	r.units.err = errors.New("denied")
	r.mustApply("2-7", "4-7", "2-3")
	r.expect(r.app, "2-3")
	if r.SystemdError() == nil {
		t.Error("the denial is not reported")
	}
	r.units.err = nil
	r.mustApply("2-7", "4-7", "2-3")
	if r.SystemdError() != nil || r.units.cpus["kubepods.slice"] != "2-7" {
		t.Errorf("after the denial ended systemd has %v, error %v", r.units.cpus, r.SystemdError())
	}
}

func TestApplyKeepsItsDeadline(t *testing.T) {
	for name, fails := range map[string]bool{"D-Bus stalls": false, "the kernel stalls": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				if r.units.stall = 5 * time.Second; fails {
					r.kernel.BeforeWrite.Set(func() error { time.Sleep(5 * time.Second); return nil })
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				began := time.Now()
				if err := r.Apply(ctx, layoutOf("2-7", "4-7", "2-3")); (err != nil) != fails || time.Since(began) != time.Second {
					t.Errorf("returned %v after %s", err, time.Since(began))
				}
				r.mustApply("2-7", "2-5", "6-7")
				if got := r.units.cpus[filepath.Base(r.burstable)]; got != "2-5" {
					t.Errorf("systemd ends with the stale pool %s", got)
				}
			})
		})
	}
}

func TestFileOnlyLeafIsKeptFromSystemd(t *testing.T) {
	r := newRig(t)
	current := layoutOf("2-7", "4-7", "2-3")
	layout, _ := current()
	layout.Pods["g"].Leaves[1].FileOnly = true
	if err := r.Apply(t.Context(), current); err != nil {
		t.Fatal(err)
	}
	r.expect(r.app, "2-3")
	if got, told := r.units.cpus[filepath.Base(r.app)]; told {
		t.Errorf("systemd was told %s", got)
	}
}

func TestSystemdIsNotMadeToUndoARaisedMemoryLimit(t *testing.T) {
	r := newRig(t)
	for _, limit := range []string{"max", "2097152", "1048576"} {
		r.kernel.Put(r.slice, "memory.max", limit)
		r.mustApply("2-7", "4-7", "2-3")
		r.expect(r.slice, "2-7")
		if _, told := r.units.cpus[filepath.Base(r.slice)]; told != (limit == "1048576") || told != (r.SystemdError() == nil) {
			t.Errorf("with a limit of %s: told %v, error %v", limit, told, r.SystemdError())
		}
	}
}
