package install

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"stowage.dev/stowage/internal/kubelet/admission"
	"stowage.dev/stowage/internal/report"
)

type fakeWorkloads struct {
	rejected, offline, gpus atomic.Bool
	// afterCheck runs when the pods have been read for a restart.
	afterCheck func()
	// gpusAfter counts down to the listing from which on there is a GPU container.
	gpusAfter atomic.Int32
}

func (f *fakeWorkloads) asked() Workloads {
	return Workloads{
		Migration: func(context.Context, bool) (report.Migration, error) { return report.Migration{}, nil }, ExpectKubelet: func(context.Context) error { return nil },
		Rejections: func(context.Context) (rejections []admission.Rejection, _ error) {
			if f.offline.Load() {
				return nil, errors.New("connection refused")
			}
			if f.rejected.Load() {
				rejections = []admission.Rejection{{Pod: "shop/db", Cause: "it selects the label zone=a"}}
			}
			if f.afterCheck != nil {
				f.afterCheck()
			}
			return rejections, nil
		},
		HookedGPUs: func(context.Context) ([]string, error) {
			if f.gpusAfter.Add(-1) == 0 {
				f.gpus.Store(true)
			}
			if f.gpus.Load() {
				return []string{"ml/train/c"}, nil
			}
			return nil, nil
		},
	}
}

func (m *machine) uninstallFails(options Options, want string) {
	m.t.Helper()
	defer m.setups.Wait()
	if _, err := m.host("v1").Uninstall(m.t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
		m.t.Fatalf("uninstall: error = %v, want %q", err, want)
	}
}

func TestNoRestartThatWouldKillAPod(t *testing.T) {
	const cause = "shop/db (it selects the label zone=a)"
	eachLayout(t, func(_ *testing.T, m *machine) {
		before := m.state()
		m.workloads.rejected.Store(true)
		m.installFails("v1", Options{}, cause)
		m.wantKubelet(false, 0)
		m.wantState(before)

		m.workloads.rejected.Store(false)
		m.install("v1", Options{}, Installed)
		m.workloads.rejected.Store(true)
		m.install("v2", Options{}, Upgraded)
		installed := m.state()
		m.uninstallFails(Options{}, cause)
		m.wantKubelet(true, 1)
		m.wantState(installed)
	})
}

func TestNodeThatChangesDuringAnInstallIsSparedAndTriedAgain(t *testing.T) {
	eachLayout(t, func(t *testing.T, m *machine) {
		before := m.state()
		m.workloads.afterCheck = func() { m.workloads.rejected.Store(true) }
		_, err := m.host("v1").Install(t.Context(), Options{ByAgent: true})
		if m.setups.Wait(); err == nil || !strings.Contains(err.Error(), "shop/db") || RolledBack(err) {
			t.Fatalf("error = %v, want a refusal that names the pod", err)
		}
		m.wantKubelet(false, 0)
		m.wantState(before)
		m.workloads.afterCheck = nil
		m.workloads.rejected.Store(false)
		m.install("v1", Options{ByAgent: true}, Installed)
	})
}

func TestOnlyAnOperatorRestartsWithoutTheAPIServer(t *testing.T) {
	simulate(t, layouts["drop-in"], func(t *testing.T, m *machine) {
		m.workloads.offline.Store(true)
		m.installFails("v1", Options{ByAgent: true}, "until its pods can be checked")
		m.wantKubelet(false, 0)
		unchecked := func(want Outcome, change func(*Host, context.Context, Options) (Outcome, error)) {
			got, err := change(m.host("v1"), t.Context(), Options{})
			m.setups.Wait()
			if plain, note := got.Split(); err != nil || plain != want || !strings.Contains(note, "without a check") {
				t.Errorf("got %q, %v; want %q with a note", got, err, want)
			}
		}
		unchecked(Installed, (*Host).Install)
		m.uninstallFails(Options{ByAgent: true}, "until its pods can be checked")
		unchecked(Removed, (*Host).Uninstall)
		m.wantKubelet(false, 2)
	})
}

func TestNoReloadBesideHookedGPUs(t *testing.T) {
	simulate(t, layouts["drop-in"], func(t *testing.T, m *machine) {
		before, allowed := m.state(), Options{AllowGPUDisruption: true}
		m.workloads.gpus.Store(true)
		m.installFails("v1", Options{}, "ml/train/c")
		m.installFails("v1", Options{NoRestart: true}, "ml/train/c")
		if m.wantState(before); m.reloads != 0 {
			t.Errorf("%d reloads in refused installs", m.reloads)
		}

		m.install("v1", allowed, Installed)
		installed, reloads := m.state(), m.reloads
		m.install("v1", Options{}, Current)
		m.installFails("v2", Options{}, "ml/train/c")
		m.uninstallFails(Options{}, "ml/train/c")
		if m.wantState(installed); m.reloads != reloads {
			t.Errorf("%d reloads in a refused upgrade and uninstall", m.reloads-reloads)
		}
		got, err := m.host("v1").Uninstall(t.Context(), allowed)
		if m.setups.Wait(); got != Removed || err != nil {
			t.Errorf("uninstall = %q, %v", got, err)
		}
		m.wantState(before)
	})
}

func TestGPUContainerThatStartsDuringAChangeStopsIt(t *testing.T) {
	for _, upgrade := range []bool{false, true} {
		simulate(t, layouts["drop-in"], func(t *testing.T, m *machine) {
			if upgrade {
				m.install("v1", Options{}, Installed)
			}
			before, reloads := m.state(), m.reloads
			m.workloads.gpusAfter.Store(3) // the plan and the start of the setup unit pass
			m.installFails("v2", Options{}, "ml/train/c")
			if m.wantState(before); m.reloads != reloads+1 {
				t.Errorf("%d reloads, want only the one from before the container", m.reloads-reloads)
			}
		})
	}
}

func TestAgentsChangeWaitsIfTheAPIServerGoesMeanwhile(t *testing.T) {
	simulate(t, layouts["drop-in"], func(_ *testing.T, m *machine) {
		before := m.state()
		m.workloads.afterCheck = func() { m.workloads.offline.Store(true) }
		m.installFails("v1", Options{ByAgent: true}, "until its pods can be checked")
		m.wantKubelet(false, 0)
		m.wantState(before)
	})
}
