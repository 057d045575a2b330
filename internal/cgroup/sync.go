package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/cgroup/systemd"
	"stowage.dev/stowage/internal/fault"
)

// Units is systemd's own record of cgroups.
type Units interface {
	Get(ctx context.Context, unit string, name systemd.Name) (systemd.Property, error)
	Set(ctx context.Context, unit string, properties ...systemd.Property) error
}

// systemdSync copies cpusets to systemd in the background. Only the latest value of a cgroup is sent.
//
// systemd writes the cgroup's file when it gets to a call, by which time the value may be old,
// and a call cannot be taken back. So each slice, together with its scopes, has at most one call
// in flight, and a call begins and ends only between two passes: a pass knows all that may land.
type systemdSync struct {
	tree  *Tree
	units Units
	// betweenPasses runs a function while no pass does. write sets a cgroup's cpuset.
	betweenPasses func(func())
	write         func(dir string, cpus cpuset.Set) error

	mu sync.Mutex
	// cgroups holds those that had a cpuset after the last pass, by folder.
	cgroups map[string]*syncedUnit
	// queue holds the folders that need a call, oldest first. others are the calls that follow that, by folder.
	queue  []string
	others map[string][]func()
	// calls, awaited and lagging are keyed by the folder of a slice. awaited counts those who wait for it.
	calls   map[string]*call
	awaited map[string]int
	// lagging holds the class slices whose pool systemd had not recorded when a hook had to return.
	lagging map[string]bool
	// progress is closed and replaced when a call ends or the queue is replaced.
	progress chan struct{}
}

type syncedUnit struct {
	// cpus is in the file. told is the last value sent, or empty if that failed. recorded is the last that systemd took.
	cpus, told, recorded cpuset.Set
	// mayHold has every CPU that systemd may have recorded, for all that the agent knows.
	mayHold cpuset.Set
	err     error
}

type call struct {
	dir   string
	began time.Time
	// cpus is what systemd will write, once sent is true.
	cpus cpuset.Set
	sent bool
}

// offer queues those of all settings that systemd may not have, and forgets every other cgroup.
// The scopes in narrowed keep what systemd has, and need no call to inherit again if that is nothing.
func (s *systemdSync) offer(all []setting, narrowed []*target, possible cpuset.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cgroups := make(map[string]*syncedUnit, len(all))
	for _, next := range all {
		g := s.cgroups[next.dir]
		if g == nil {
			if g = (&syncedUnit{}); !next.found.IsEmpty() { // an earlier agent may not have told systemd
				g.mayHold = possible
			}
		}
		g.cpus, cgroups[next.dir] = next.cpus, g
		// A file that was wrong may have been made so through systemd.
		if next.written || !g.told.Equal(next.cpus) {
			s.enqueue(next.dir)
		}
	}
	for _, t := range narrowed {
		if s.tree.isPod(s.tree.sliceOf(t.dir)) {
			cgroups[t.dir] = cmp.Or(s.cgroups[t.dir], &syncedUnit{cpus: possible, told: possible})
		}
	}
	s.cgroups = cgroups
	s.queue = slices.DeleteFunc(s.queue, func(dir string) bool { return cgroups[dir] == nil && s.others[dir] == nil })
	s.advance()
}

func (s *systemdSync) enqueue(dir string) {
	if !slices.Contains(s.queue, dir) {
		s.queue = append(s.queue, dir)
	}
}

// advance starts the calls that may start, and wakes those who wait. The calls of pods that
// nobody waits for go one at a time and last, so that they do not fill systemd's own queue.
func (s *systemdSync) advance() {
	podsWait := len(s.awaited) > 0
	for slice := range s.calls {
		podsWait = podsWait || s.tree.isPod(slice)
	}
	for _, dir := range s.queue {
		slice := s.tree.sliceOf(dir)
		isPod := s.tree.isPod(slice)
		if s.calls[slice] == nil && (!isPod || !podsWait || s.awaited[slice] > 0) {
			podsWait = podsWait || isPod
			s.calls[slice] = &call{dir: dir, began: time.Now()}
			go s.run(s.calls[slice])
		}
	}
	maps.DeleteFunc(s.lagging, func(slice string, _ bool) bool { return s.calls[slice] == nil })
	close(s.progress)
	s.progress = make(chan struct{})
}

func (s *systemdSync) run(c *call) {
	// systemd would bring back a slice that the kubelet has removed.
	err := errGone
	if exists(c.dir) {
		err = fault.Catch(func() error { return s.checkMemory(context.Background(), c.dir) })
	}
	var others []func()
	s.betweenPasses(func() { others, err = s.begin(c, err) })
	if err == nil {
		// It has no deadline: a call that was given up would still land.
		err = fault.Catch(func() error {
			return s.units.Set(context.Background(), filepath.Base(c.dir), systemd.Property{Name: systemd.AllowedCPUs, Set: c.cpus})
		})
	}
	for _, other := range others {
		other()
	}
	s.betweenPasses(func() { s.end(c, err, err == nil || len(others) > 0) })
}

// checkMemory keeps a call from a cgroup whose memory limit another writer has raised in the file alone.
func (s *systemdSync) checkMemory(ctx context.Context, dir string) error {
	group := s.tree.Group(dir)
	if _, err := group.Read(MemoryMax); err != nil {
		return nil //nolint:nilerr // without the memory controller there is no limit to apply
	}
	limit, err := s.units.Get(ctx, filepath.Base(dir), systemd.MemoryMax)
	if err != nil || limit.Number == systemd.Infinity {
		return err
	}
	if err := group.CheckMemoryLimit(int64(limit.Number), nil); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(dir), err)
	}
	return nil
}

var errGone = errors.New("the cgroup has no cpuset to record")

// begin takes c's cgroup off the queue. Unless it returns an error, c.cpus is to be sent.
func (s *systemdSync) begin(c *call, err error) ([]func(), error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := s.others[c.dir]
	delete(s.others, c.dir)
	s.queue = slices.DeleteFunc(s.queue, func(dir string) bool { return dir == c.dir })
	switch g := s.cgroups[c.dir]; {
	case g == nil:
		err = errGone
	case err != nil:
		c.cpus, c.sent = g.recorded, len(others) > 0
	default:
		c.cpus, c.sent, g.told, g.mayHold = g.cpus, true, g.cpus, g.mayHold.Union(g.cpus)
	}
	return others, err
}

// end puts the file right if systemd has written an old value to it.
func (s *systemdSync) end(c *call, err error, landed bool) {
	// Only a pass changes cgroups and their cpus, so the lock is not held over the write.
	g := s.cgroups[c.dir]
	var unwritten error
	if g != nil && landed && !g.cpus.Equal(c.cpus) {
		unwritten = fault.Catch(func() error { return s.write(c.dir, g.cpus) })
	}
	gone := !exists(c.dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case g == nil:
	case gone || errors.Is(err, errGone):
		g.err = nil
	case err != nil:
		if g.told, g.err = (cpuset.Set{}), err; OutOfReach(err) {
			g.mayHold = cpuset.Set{}
		}
	default:
		g.recorded, g.mayHold, g.err = c.cpus, c.cpus, unwritten
	}
	delete(s.calls, s.tree.sliceOf(c.dir))
	s.advance()
}

// set changes other properties of a unit. Since systemd then writes the unit's cpuset
// again, that is brought up to date first. The call is made even if ctx ends before.
func (s *systemdSync) set(ctx context.Context, dir string, properties ...systemd.Property) error {
	unit := filepath.Base(dir)
	s.mu.Lock()
	if s.cgroups[dir] == nil {
		s.mu.Unlock()
		return s.units.Set(ctx, unit, properties...)
	}
	done := make(chan error, 1)
	s.others[dir] = append(s.others[dir], func() {
		done <- fault.Catch(func() error {
			if !exists(dir) {
				return nil
			}
			return s.units.Set(context.WithoutCancel(ctx), unit, properties...)
		})
	})
	s.enqueue(dir)
	s.mu.Unlock()
	if !s.await(ctx, []string{s.tree.sliceOf(dir)}, func() bool { return len(done) > 0 }) {
		return fmt.Errorf("wait for systemd to change %s: %w", unit, ctx.Err())
	}
	return <-done
}

// await puts the calls of some slices first until done, which runs under the lock, is true. It returns false if ctx ends before.
func (s *systemdSync) await(ctx context.Context, first []string, done func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done() {
		return true
	}
	for _, slice := range first {
		s.awaited[slice]++
	}
	defer func() {
		for _, slice := range first {
			if s.awaited[slice]--; s.awaited[slice] == 0 {
				delete(s.awaited, slice)
			}
		}
		s.advance()
	}()
	for s.advance(); !done() && ctx.Err() == nil; {
		progress := s.progress
		s.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return done()
}

// mayHold returns the CPUs that systemd may write to a cgroup at its next change or daemon-reload.
func (s *systemdSync) mayHold(dir string) cpuset.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.cgroups[dir]; g != nil {
		return g.mayHold
	}
	return cpuset.Set{}
}

// wait returns when systemd has been told of everything or ctx ends.
func (s *systemdSync) wait(ctx context.Context) { s.await(ctx, nil, s.idle) }

// idle needs the lock.
func (s *systemdSync) idle() bool { return len(s.queue) == 0 && len(s.calls) == 0 }

func (s *systemdSync) lastError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, dir := range slices.Sorted(maps.Keys(s.cgroups)) {
		if err := s.cgroups[dir].err; err != nil {
			if errors.As(err, new(*fault.Panic)) { // it restarts the duty once
				s.cgroups[dir].err = nil
			}
			return err
		}
	}
	for _, c := range s.calls {
		if time.Since(c.began) > systemd.CallTimeout {
			return fmt.Errorf("systemd has not answered for over %s", systemd.CallTimeout)
		}
	}
	return nil
}
