// Package nodetest is a node for tests: a model of the kernel's cgroups, systemd, the runtime and the
// kubelet, which tests drive directly or through the sockets that the agent uses.
package nodetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"stowage.dev/stowage/cpuset"
)

// Kernel implements cgroup.Files. The folders are real, and what their files hold is in memory.
type Kernel struct {
	// Mount is the top of the hierarchy, in the sys of Root.
	Root, Mount string
	// BeforeWrite may fail or stall a write. AfterWrite sees each state that the kernel passes through.
	BeforeWrite Hook[func() error]
	AfterWrite  Hook[func()]
	// Old is a kernel from before 6.7, which has no remote partitions.
	Old bool

	t      testing.TB
	mu     sync.Mutex
	v1     bool
	online cpuset.Set
	cpus   map[string]cpuset.Set
	// files holds all but the cpusets, by folder and name.
	files   map[string]map[string]string
	written func(dir string, effective func(dir string) cpuset.Set)

	exclusive  map[string]cpuset.Set
	partitions map[string]partition
	// stranded holds the CPUs that an invalid partition has not given back. They outlast its cgroup.
	stranded map[string]cpuset.Set
	warnings int
}

// NewKernel returns a hierarchy with the slices of a kubelet that has no pods.
func NewKernel(t testing.TB, online cpuset.Set) *Kernel {
	k := newKernel(t, online)
	k.must(os.WriteFile(filepath.Join(k.Mount, "cgroup.controllers"), []byte("cpuset\n"), 0o600))
	for _, class := range []string{"", "kubepods-burstable.slice", "kubepods-besteffort.slice"} {
		k.Mkdir(filepath.Join(k.Mount, "kubepods.slice", class))
	}
	return k
}

func newKernel(t testing.TB, online cpuset.Set) *Kernel {
	k := &Kernel{Root: t.TempDir(), t: t, online: online, cpus: map[string]cpuset.Set{}, files: map[string]map[string]string{}}
	k.exclusive, k.partitions, k.stranded = map[string]cpuset.Set{}, map[string]partition{}, map[string]cpuset.Set{}
	k.Mount = filepath.Join(k.Root, "sys/fs/cgroup")
	k.must(os.MkdirAll(k.Mount, 0o700))
	return k
}

func (k *Kernel) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

// Mkdir makes a cgroup that inherits, unless it exists. On cgroup v1 it gets a copy of its parent's set, as from runc.
func (k *Kernel) Mkdir(dir string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, ok := k.cpus[dir]; !ok {
		k.must(os.MkdirAll(dir, 0o700))
		if k.cpus[dir] = (cpuset.Set{}); k.v1 {
			k.cpus[dir] = k.cpus[filepath.Dir(dir)]
		}
	}
}

// Remove removes a cgroup and those below it.
func (k *Kernel) Remove(dir string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.must(os.RemoveAll(dir))
	for name := range k.cpus {
		if name == dir || strings.HasPrefix(name, dir+"/") {
			delete(k.cpus, name)
			delete(k.files, name)
			delete(k.exclusive, name)
			delete(k.partitions, name)
		}
	}
}

// Set writes a cgroup's cpuset as another writer would.
func (k *Kernel) Set(dir string, cpus cpuset.Set) { k.must(k.Try(dir, cpus)) }

// Try is Set for a write that the kernel may refuse.
func (k *Kernel) Try(dir string, cpus cpuset.Set) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, ok := k.cpus[dir]; !ok {
		return &fs.PathError{Op: "open", Path: dir, Err: fs.ErrNotExist}
	}
	err := k.refusal(dir, cpus)
	if err == nil {
		if was := k.cpus[dir]; !was.Equal(cpus) {
			k.cpus[dir] = cpus
			k.followCpuset(dir)
		}
		k.tellWritten(dir)
	}
	return err
}

func (k *Kernel) tellWritten(dir string) {
	if k.written != nil {
		k.written(dir, k.effective)
	}
}

// SetOnline plugs CPUs in or out.
func (k *Kernel) SetOnline(online cpuset.Set) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.online = online; k.v1 {
		k.unplug()
	}
	k.refit()
}

// Effective returns where a cgroup's processes run. As in the kernel, a set that is
// disjoint from its parent's gets all of the parent's.
func (k *Kernel) Effective(dir string) cpuset.Set {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.effective(dir)
}

// OnWrite lets look see the effective sets after each write to a cgroup by any writer, before the next.
func (k *Kernel) OnWrite(look func(dir string, effective func(dir string) cpuset.Set)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.written = look
}

// Inspect lets look see the effective sets of one moment.
func (k *Kernel) Inspect(look func(effective func(dir string) cpuset.Set)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	look(k.effective)
}

func (k *Kernel) effective(dir string) cpuset.Set {
	if dir == k.Mount {
		return k.online.Difference(k.withheld())
	}
	if p := k.partitions[dir]; !p.cpus.IsEmpty() {
		return p.cpus.Intersection(k.online)
	}
	parent := k.effective(filepath.Dir(dir))
	if own := k.cpus[dir].Intersection(parent); !own.IsEmpty() {
		return own
	}
	return parent
}

// Put gives a cgroup, unless that is gone, a file other than its cpuset.
func (k *Kernel) Put(dir, name, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, ok := k.cpus[dir]; !ok {
		return
	}
	if k.files[dir] == nil {
		k.files[dir] = map[string]string{}
	}
	k.files[dir][name] = text
}

// CPUs returns a cgroup's own cpuset.
func (k *Kernel) CPUs(dir string) cpuset.Set {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cpus[dir]
}

// Read returns a file's text.
func (k *Kernel) Read(path string) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	dir, name := k.locate(path)
	cpus, exists := k.cpus[dir]
	text, put := k.files[dir][name]
	switch {
	case exists && name == "cpuset.cpus":
		return cpus.String(), nil
	case exists && (name == "cpuset.cpus.effective" || name == "cpuset.effective_cpus"):
		return k.effective(dir).String(), nil
	case exists && name == exclusiveFile && !k.v1 && !k.Old:
		return k.exclusive[dir].String(), nil
	case exists && name == partitionFile && !k.v1:
		return k.partitionText(dir), nil
	case put:
		return text, nil
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
}

// Write changes a file that exists.
func (k *Kernel) Write(path, text string) error {
	if before := k.BeforeWrite.get(); before != nil {
		if err := before(); err != nil {
			return err
		}
	}
	if _, err := k.Read(path); err != nil {
		return err
	}
	var err error
	switch dir, name := k.locate(path); {
	case text == "": // which does not reach the file
	case name == "cpuset.cpus":
		err = k.Try(dir, cpuset.MustParse(text))
	case name == exclusiveFile:
		err = k.setExclusive(dir, cpuset.MustParse(strings.TrimSpace(text)))
	case name == partitionFile:
		k.setPartition(dir, text)
	default:
		k.Put(dir, name, text)
	}
	if after := k.AfterWrite.get(); err == nil && after != nil {
		after()
	}
	return err
}
