package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stowage.dev/stowage/internal/numatest"
)

const asCommand = "STOWAGE_TEST_AS_COMMAND"

// TestMain lets a test start this binary as stowage itself.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	m.Run()
}

// start runs stowage as a process, which is killed if it outlasts any test.
func start(t *testing.T, stdin *os.File, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	argv := slices.Concat(strings.Fields(os.Getenv("STOWAGE_TEST_EMULATOR")), os.Args[:1], args)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin = append(os.Environ(), asCommand+"=1", "NODE_NAME="), stdin
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return cmd
}

// await fails the test if ready has not held within a minute.
func await(t *testing.T, what string, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ready(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func requireEndBy(t *testing.T, cmd *exec.Cmd, sig syscall.Signal) {
	t.Helper()
	if err := cmd.Process.Signal(sig); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait()
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != sig && status.ExitStatus() != 128+int(sig) {
		t.Errorf("after %v the command ended with %v", sig, cmd.ProcessState)
	}
}

func TestFirstSignalEndsABlockedCommand(t *testing.T) {
	files := numatest.Sysfs(numatest.Spec{}.Machine())
	files["stowage.yaml"] = numatest.File("kind: KubeletConfiguration")
	root := numatest.Dir(t, files)
	plan := "plan --root " + root + " --config " + filepath.Join(root, "stowage.yaml")
	t.Run("standard input", func(t *testing.T) {
		t.Parallel()
		read, write, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = write.Close() }()
		cmd := start(t, read, strings.Fields(plan+" -f -")...)
		_ = read.Close()
		// More than a pipe holds, so the command is reading once this returns.
		if _, err := write.WriteString(strings.Repeat("# more\n", 200_000)); err != nil {
			t.Fatal(err)
		}
		requireEndBy(t, cmd, syscall.SIGINT)
	})
	for name, line := range map[string]string{
		"plan": plan + " -f", "config check": "config check", "topology": "topology --root", "run": "run --config",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fifo := filepath.Join(t.TempDir(), "fifo")
			if err := syscall.Mkfifo(fifo, 0o600); err != nil {
				t.Fatal(err)
			}
			cmd := start(t, nil, append(strings.Fields(line), fifo)...)
			await(t, "the command to open the pipe", func() bool {
				writer, err := os.OpenFile(fifo, os.O_WRONLY|syscall.O_NONBLOCK, 0)
				t.Cleanup(func() { _ = writer.Close() })
				return err == nil
			})
			requireEndBy(t, cmd, syscall.SIGTERM)
		})
	}
}

func TestFirstSignalStopsTheGateInOrder(t *testing.T) {
	dir := numatest.Dir(t, nil)
	config, socket := filepath.Join(dir, "stowage.yaml"), filepath.Join(dir, "gate")
	if err := os.WriteFile(config, []byte("kind: KubeletConfiguration"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := start(t, nil, "gate", "serve", "--config", config, "--listen", socket, "--upstream", filepath.Join(dir, "runtime"))
	await(t, "the gate's socket", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil {
		t.Errorf("the gate ended with %v", err)
	}
}

func TestCommandsThatChangeTheNodeGetTimeToStop(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"run --config c": stopGrace, "gate install": stopGrace, "gate apply": stopGrace, "release": stopGrace,
		"plan -f run": 0, "explain gate": 0, "nonsense": 0,
	} {
		if got := graceFor(newRootCommand(), strings.Fields(line)); got != want {
			t.Errorf("%s gets %v, want %v", line, got, want)
		}
	}
}
