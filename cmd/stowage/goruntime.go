package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC's own pool keeps a mebibyte for each reply above 32 KiB, and may be replaced only at start.
func init() { experimental.SetDefaultBufferPool(mem.NopBufferPool{}) }

// tuneGoRuntime suits Go's runtime to a program that mostly waits, unless the environment says otherwise.
// Each processor costs memory, and time at every wake-up.
func tuneGoRuntime(processors int) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), processors))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}
