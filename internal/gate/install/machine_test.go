package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

const (
	configFile = "/var/lib/kubelet/config.yaml"
	configDir  = "/etc/kubernetes/kubelet.d"
	header     = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	ownConfig  = header + "# tuned\nmaxParallelImagePulls:   4 # by trial\nclusterDNS:\n- 10.0.0.10"
)

// layouts are the kubelet's flags, with and without drop-ins.
var layouts = map[string][]string{
	"main file": {"--config", configFile},
	"drop-in":   {"--config", configFile, "--config-dir=" + configDir},
}

// machine is a folder with a make-believe systemd, kubelet and gate. A binary's
// content is its behaviour: "broken" does not serve.
type machine struct {
	t    *testing.T
	root string
	args []string

	mu                     sync.Mutex
	boots, pid             int
	kubelet                *fakeKubelet
	socketOpen, hookLoaded bool
	gateBinary             string
	gateStarted            time.Time
	restarts, reloads      int
	// workloads is what the installer learns of the pods. The zero value is none.
	workloads fakeWorkloads

	// checkpoints makes the kubelet keep and check those. It refuses the policy refusedPolicy.
	checkpoints   bool
	refusedPolicy string

	// Faults.
	kubeletDiesOnGate, kubeletIgnoresGate, setupCannotStart bool
	filesystems                                             map[string]filesystem
	crashAt, steps                                          int
	powerLoss                                               context.CancelFunc
	crashed, off                                            bool

	setups sync.WaitGroup
}

type fakeKubelet struct {
	pid     int
	started time.Time
	onGate  bool
}

// crash unwinds a process that is killed.
type crash struct{}

func simulate(t *testing.T, args []string, test func(*testing.T, *machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := &machine{t: t, root: t.TempDir(), args: args, pid: 100}
		for _, name := range []string{"/bin/sh", "/usr/lib/systemd/systemd", unitDir + "/kubelet.service", configDir + "/README"} {
			m.write(name, "")
		}
		m.write(configFile, ownConfig)
		m.boot()
		defer m.setups.Wait()
		test(t, m)
	})
}

func (m *machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Error(err)
	}
}

func (m *machine) write(name, text string) {
	m.check(os.MkdirAll(path.Dir(m.root+name), 0o755))
	m.check(os.WriteFile(m.root+name, []byte(text), 0o640))
}

func (m *machine) read(name string) string {
	data, _ := os.ReadFile(m.root + name)
	return string(data)
}

func (m *machine) exists(name string) bool {
	_, err := os.Lstat(m.root + name)
	return err == nil
}

func (m *machine) pointed() bool {
	return strings.Contains(m.read(configFile)+m.read(configDir+"/"+kubelet.GateDropIn), gateapi.DefaultSocket)
}

func (m *machine) host(binary string) *Host {
	m.write("/tmp/"+binary, binary)
	return &Host{
		disk: disk{
			root: m.root, beforeChange: m.step, sync: func(*os.File) error { return nil },
			inspect: func(dir string) (filesystem, error) {
				for prefix, f := range m.filesystems {
					if strings.HasPrefix(dir, m.root+prefix) {
						return f, nil
					}
				}
				return filesystem{}, nil
			},
		},
		images: func(_ context.Context, socket string) error {
			if strings.Contains(socket, "typo") {
				return fs.ErrNotExist
			}
			return nil
		},
		workloads: m.workloads.asked(), listens: func(context.Context, string) bool { return m.kubelet != nil },
		services: m.systemctl, gate: m.probe, executable: m.root + "/tmp/" + binary, log: slog.New(slog.DiscardHandler),
	}
}

func (m *machine) install(binary string, options Options, want Outcome) {
	m.t.Helper()
	defer m.setups.Wait()
	if got, err := m.host(binary).Install(m.t.Context(), options); got != want || err != nil {
		m.t.Fatalf("install %s = %q, %v; want %q", binary, got, err, want)
	}
}

func (m *machine) installFails(binary string, options Options, want string) {
	m.t.Helper()
	defer m.setups.Wait()
	if _, err := m.host(binary).Install(m.t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
		m.t.Fatalf("install %s: error = %v, want %q", binary, err, want)
	}
}

func (m *machine) uninstall(want Outcome) {
	m.t.Helper()
	defer m.setups.Wait()
	if got, err := m.host("v1").Uninstall(m.t.Context(), Options{}); got != want || err != nil {
		m.t.Fatalf("uninstall = %q, %v; want %q", got, err, want)
	}
}

// step runs before every change. It checks that the node would survive a stop right here, and may stop it.
func (m *machine) step() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pointed() && !m.gateCanStart() {
		m.t.Errorf("step %d: the kubelet points at a gate that cannot start", m.steps)
	}
	if m.kubelet != nil && m.kubelet.onGate && !m.socketOpen {
		m.t.Errorf("step %d: the running kubelet has lost its image socket", m.steps)
	}
	if m.steps++; m.steps == m.crashAt {
		m.crashed = true
		if m.off = m.powerLoss != nil; m.off {
			m.powerLoss()
		}
	}
	if m.steps == m.crashAt || m.off {
		panic(crash{})
	}
}

func survive(f func()) (crashed bool) {
	defer func() {
		if r := recover(); r != nil {
			if _, crashed = r.(crash); !crashed {
				panic(r)
			}
		}
	}()
	f()
	return false
}

func (m *machine) config() kubelet.Config {
	dir := ""
	if slices.Contains(m.args, "--config-dir="+configDir) {
		dir = configDir
	}
	k, err := kubelet.FromFiles(os.DirFS(m.root), configFile, dir)
	if err != nil {
		m.t.Error(err)
		return kubelet.Config{}
	}
	return k.Config
}

var binaryInUnit = regexp.MustCompile(`exec (` + binDir + `/\S+)`)

// workingBinary is the one that the service's launcher would settle on, or "".
func (m *machine) workingBinary() string {
	for _, match := range binaryInUnit.FindAllStringSubmatch(m.read(unitDir+"/"+serviceUnit), -1) {
		if content := m.read(match[1]); content != "" && content != "broken" {
			return match[1]
		}
	}
	return ""
}

// gateCanStart counts the plain proxy, which needs nothing but the units.
func (m *machine) gateCanStart() bool {
	return m.exists(unitDir+"/"+serviceUnit) && m.exists(unitDir+"/"+socketUnit) && m.exists(socketLink) && m.exists(orderingFile("kubelet.service"))
}

func (m *machine) boot() {
	m.setups.Wait()
	m.boots++
	m.check(os.RemoveAll(m.root + "/run"))
	m.write("/run/systemd/system/.keep", "")
	m.write("/proc/sys/kernel/random/boot_id", fmt.Sprint("boot", m.boots))
	m.off, m.socketOpen, m.hookLoaded = false, m.gateCanStart(), m.exists(hookFile("kubelet.service"))
	m.startGate()
	m.startKubelet()
	if m.exists(setupLink) {
		m.startSetup()
	}
	m.setups.Wait()
}

func (m *machine) startGate() { m.gateBinary, m.gateStarted = m.workingBinary(), time.Now() }

func (m *machine) stopKubelet() {
	m.check(os.RemoveAll(fmt.Sprint(m.root, "/proc/", m.pid)))
	m.kubelet = nil
}

func (m *machine) startKubelet() {
	m.stopKubelet()
	onGate := m.pointed() && !m.kubeletIgnoresGate
	if onGate && (!m.socketOpen || m.kubeletDiesOnGate) {
		return
	}
	if m.checkpoints && !m.acceptCheckpoints() {
		return
	}
	m.pid++
	m.kubelet = &fakeKubelet{m.pid, time.Now(), onGate}
	dir := fmt.Sprint("/proc/", m.pid)
	m.write(dir+"/cmdline", strings.Join(append([]string{"/usr/bin/kubelet"}, m.args...), "\x00"))
	m.write(dir+"/cgroup", "0::/system.slice/kubelet.service\n")
}

var binaryInSetup = regexp.MustCompile(`ExecStart=(\S+) gate apply`)

func (m *machine) startSetup() {
	match := binaryInSetup.FindStringSubmatch(m.read(unitDir + "/" + setupUnit))
	if match == nil || m.setupCannotStart || !m.exists(journalFile) {
		return
	}
	h := m.host("setup")
	m.setups.Go(func() {
		for range 3 {
			if !m.exists(match[1]) {
				m.t.Error("the setup unit has lost its binary")
			}
			var err error
			crashed := survive(func() { err = h.Apply(context.Background()) })
			time.Sleep(3 * time.Second)
			if !crashed && err == nil || m.off || !m.exists(journalFile) {
				return
			}
		}
		m.t.Error("the setup unit keeps failing")
	})
}

func (m *machine) systemctl(_ context.Context, args ...string) (string, error) {
	m.step()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch command := strings.Join(args, " "); command {
	case "daemon-reload":
		m.reloads++
		m.hookLoaded = m.exists(hookFile("kubelet.service"))
	case "reset-failed kubelet.service":
	case "start " + socketUnit, "restart " + socketUnit:
		m.socketOpen = true
	case "stop " + socketUnit + " " + serviceUnit:
		m.socketOpen = false
	case "restart " + serviceUnit:
		m.startGate()
	case "restart " + setupUnit:
		m.startSetup()
	case "restart kubelet.service":
		m.restarts++
		m.startKubelet()
	case "show --property=MainPID kubelet.service", "show --property=MainPID rke2-agent.service":
		return "MainPID=7", nil
	default:
		return "", fmt.Errorf("systemctl %s: exit status 1", command)
	}
	return "", nil
}

func (m *machine) probe(context.Context) (gateapi.Status, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.socketOpen || m.gateBinary == "" {
		return gateapi.Status{}, errors.New("no answer")
	}
	status := gateapi.Status{Executable: m.gateBinary}
	if k := m.kubelet; k != nil && k.onGate {
		first := slices.MaxFunc([]time.Time{k.started, m.gateStarted}, time.Time.Compare)
		status.Kubelet = &gateapi.Caller{PID: k.pid, FirstCall: first, LastCall: time.Now()}
	}
	return status, nil
}

// files returns the mode and content of everything under the folders, but for empty folders.
func (m *machine) files(dirs ...string) map[string]string {
	all := map[string]string{}
	for _, dir := range dirs {
		_ = filepath.WalkDir(m.root+dir, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				info, _ := entry.Info()
				name = strings.TrimPrefix(name, m.root)
				all[name] = info.Mode().String() + " " + m.read(name)
			}
			return nil
		})
	}
	return all
}

// state is every lasting file but the note of a failure.
func (m *machine) state() map[string]string {
	all := m.files("/etc", "/var")
	delete(all, failureFile)
	return all
}

func (m *machine) wantState(want map[string]string) {
	m.t.Helper()
	got := m.state()
	both := maps.Clone(got)
	maps.Copy(both, want)
	for name := range both {
		if got[name] != want[name] {
			m.t.Errorf("%s is %q, want %q", name, got[name], want[name])
		}
	}
}

func (m *machine) wantKubelet(onGate bool, restarts int) {
	m.t.Helper()
	if m.kubelet == nil || m.kubelet.onGate != onGate || m.restarts != restarts {
		m.t.Errorf("kubelet = %+v after %d restarts; want on the gate: %t, after %d", m.kubelet, m.restarts, onGate, restarts)
	}
}
