package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/report"
)

const (
	staticConfig = header + "cpuManagerPolicy: static # for the database\ncpuManagerPolicyOptions: {full-pcpus-only: 'true'}\nreservedSystemCPUs: '0'\n"
	cpuState     = "/var/lib/kubelet/" + kubelet.CPUCheckpoint
	granted      = `{"policyName":"static","entries":{"db":{"c":"2-3"}}}`
)

// acceptCheckpoints runs the unit's hook, and then checks the checkpoints as a starting kubelet does.
func (m *machine) acceptCheckpoints() bool {
	if m.hookLoaded && m.exists(hookBinary) {
		h := m.host("hook")
		h.disk.beforeChange = nil
		m.check(h.AlignCheckpoints(context.Background()))
	} else if m.hookLoaded {
		m.check(os.RemoveAll(m.root + cpuState))
	}
	for name, policy := range m.config().Policies() {
		name = "/var/lib/kubelet/" + name
		if !m.exists(name) {
			m.write(name, fmt.Sprintf(`{"policyName":%q}`, policy))
		}
		if kubelet.PolicyOf([]byte(m.read(name))) != policy {
			m.t.Errorf("step %d: the kubelet does not start on %s", m.steps, m.read(name))
			return false
		}
	}
	return m.config().CPUManagerPolicy != m.refusedPolicy
}

func (m *machine) beStatic() {
	m.write(configFile, staticConfig)
	m.write(cpuState, granted)
	m.checkpoints = true
	m.startKubelet()
}

func (m *machine) migrate(back bool, want Outcome) {
	m.t.Helper()
	defer m.setups.Wait()
	if got, err := m.host("v1").Migrate(m.t.Context(), Options{}, back); got != want || err != nil {
		m.t.Fatalf("migrate = %q, %v; want %q", got, err, want)
	}
}

// sameBut requires the files that there were, with whatever mode for the kubelet's checkpoint.
func (m *machine) sameBut(before map[string]string) {
	m.t.Helper()
	before[cpuState] = m.state()[cpuState]
	m.wantState(before)
}

func TestMigrationThereAndBack(t *testing.T) {
	for name, args := range layouts {
		t.Run(name, func(t *testing.T) {
			simulate(t, args, func(t *testing.T, m *machine) {
				m.beStatic()
				before := m.state()
				m.migrate(true, NothingToDo)
				m.migrate(false, TakenOver)
				m.migrate(false, NothingToDo)
				k, err := kubelet.Running(os.DirFS(m.root))
				if m.check(err); k.Config.Pins() || k.Config.CPUManagerPolicyOptions != nil || k.Config.ReservedSystemCPUs != "0" || len(k.OwnConfig().CPUManagerPolicyOptions) != 1 {
					t.Errorf("the kubelet has %+v, and had %+v", k.Config, k.OwnConfig())
				}
				m.install("v1", Options{}, Installed)
				m.migrate(true, HandedBack)
				m.uninstall(Removed)
				if m.read(cpuState) != granted || m.config().CPUManagerPolicyOptions["full-pcpus-only"] != "true" || m.pointed() || m.exists(migrationDir) {
					t.Errorf("the kubelet has %s and %s", m.read(configFile), m.read(cpuState))
				}
				if name == "drop-in" {
					m.sameBut(before)
				}
			})
		})
	}
}

func TestKubeletStartsOnTheFileThatAnotherToolPutBack(t *testing.T) {
	simulate(t, layouts["main file"], func(t *testing.T, m *machine) {
		m.beStatic()
		before := m.state()
		m.migrate(false, TakenOver)
		m.write(configFile, staticConfig)
		if m.startKubelet(); m.kubelet == nil || m.read(cpuState) != granted {
			t.Errorf("the kubelet is %v, with %s", m.kubelet, m.read(cpuState))
		}
		restarts := m.restarts
		m.migrate(true, HandedBack)
		m.wantKubelet(false, restarts)
		m.sameBut(before)
	})
}

func TestMigrationRollsBack(t *testing.T) {
	simulate(t, layouts["main file"], func(t *testing.T, m *machine) {
		m.beStatic()
		before := m.state()
		m.refusedPolicy = "none"
		if _, err := m.host("v1").Migrate(t.Context(), Options{}, false); err == nil || !RolledBack(err) {
			t.Errorf("got %v", err)
		}
		if m.setups.Wait(); m.kubelet == nil || m.read(cpuState) != granted {
			t.Errorf("the kubelet is %v, with %s", m.kubelet, m.read(cpuState))
		}
		m.sameBut(before)
	})
}

func TestAKubeletThatCannotBeEditedGetsTheLines(t *testing.T) {
	simulate(t, []string{"--config", configFile, "--cpu-manager-policy=static"}, func(t *testing.T, m *machine) {
		before := m.state()
		if plan := m.host("v1").PlanMigration(t.Context(), Options{}, false).Describe(); !strings.Contains(plan, "give it `cpuManagerPolicy: none`") {
			t.Errorf("got %s", plan)
		}
		if _, err := m.host("v1").Migrate(t.Context(), Options{}, false); err == nil {
			t.Error("it went ahead")
		}
		m.wantState(before)
	})
}

func TestEveryCrashPointOfAMigration(t *testing.T) {
	for _, back := range []bool{false, true} {
		for _, powerLoss := range []bool{false, true} {
			t.Run(fmt.Sprintf("back %t, power loss %t", back, powerLoss), func(t *testing.T) {
				t.Parallel()
				for step, crashed := 1, true; crashed && !t.Failed(); step++ {
					simulate(t, layouts["main file"], func(t *testing.T, m *machine) {
						m.beStatic()
						before := m.state()
						if back {
							m.migrate(false, TakenOver)
						}
						ctx, cancel := context.WithCancel(t.Context())
						defer cancel()
						if m.crashAt = m.steps + step; powerLoss {
							m.powerLoss = cancel
						}
						survive(func() { _, _ = m.host("v1").Migrate(ctx, Options{}, back) })
						m.setups.Wait()
						if crashed, m.crashAt = m.crashed, 0; powerLoss {
							m.boot()
						}
						if static := m.config().Pins(); m.kubelet == nil || static == m.exists(migrationRecord) || static && !powerLoss && m.read(cpuState) != granted {
							t.Errorf("step %d leaves the kubelet %v with %s and %s", step, m.kubelet, m.read(configFile), m.read(cpuState))
						}
						_, err := m.host("v1").Migrate(t.Context(), Options{}, true)
						m.check(err)
						m.setups.Wait()
						m.sameBut(before)
					})
				}
			})
		}
	}
}

func TestOnlyAReleaseOnTheNodeHandsBackWithoutSeeingThePods(t *testing.T) {
	simulate(t, layouts["main file"], func(t *testing.T, m *machine) {
		m.beStatic()
		m.migrate(false, TakenOver)
		for _, unchecked := range []bool{false, true} {
			h := m.host("v1")
			h.workloads.Migration = func(context.Context, bool) (report.Migration, error) {
				return report.Migration{}, errors.New("no API server")
			}
			_, err := h.Migrate(t.Context(), Options{ByAgent: true, Unchecked: unchecked}, true)
			if m.setups.Wait(); (err == nil) != unchecked || m.config().Pins() != unchecked {
				t.Errorf("unchecked %t: got %v, and the kubelet has %s", unchecked, err, m.read(configFile))
			}
		}
	})
}
