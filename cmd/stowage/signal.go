package main

import (
	"context"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// stopGrace is how long a command that changes the node has to stop by itself.
const stopGrace = 5 * time.Second

// graceFor returns 0 for a command line that has nothing to put in order.
func graceFor(root *cobra.Command, args []string) time.Duration {
	cmd, _, _ := root.Find(args) // wrong usage ends at once
	for ; cmd != nil; cmd = cmd.Parent() {
		if slices.Contains([]string{"run", "gate", "release"}, cmd.Name()) {
			return stopGrace
		}
	}
	return 0
}

// graceTimer runs from the first signal.
var graceTimer = time.NewTimer(math.MaxInt64)

// holdGrace begins the grace anew once waiting is false.
func holdGrace(waiting bool) {
	if graceTimer.Stop(); !waiting {
		graceTimer.Reset(stopGrace)
	}
}

// untilSignal returns a context that the first SIGINT or SIGTERM cancels. The process ends
// after grace, or at a second signal, since no context interrupts the reading of a pipe.
func untilSignal(grace time.Duration) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer cancel()
		first := (<-signals).(syscall.Signal)
		if grace > 0 {
			graceTimer.Reset(grace)
			cancel()
			select {
			case <-signals:
			case <-graceTimer.C:
			}
		}
		dieOf(first)
	}()
	return ctx
}

// dieOf lets the signal kill the process, so that a shell's loop stops too.
func dieOf(sig syscall.Signal) {
	signal.Reset(sig)
	_ = syscall.Kill(os.Getpid(), sig)
	// The process lives on if it was started with the signal ignored.
	time.Sleep(100 * time.Millisecond)
	os.Exit(128 + int(sig))
}
