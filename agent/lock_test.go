package agent

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func always() bool { return true }

func TestSecondAgentWaitsForTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
		first, err := lockHost(t.Context(), dir, always, log)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if second, err := lockHost(ctx, dir, always, log); second != nil || err != nil {
			t.Fatalf("beside the first: %v, %v", second, err)
		}
		time.AfterFunc(time.Second, func() { _ = first.Close() })
		second, err := lockHost(t.Context(), dir, always, log)
		if err != nil || second.Close() != nil {
			t.Fatalf("after the first: %v", err)
		}
	})
}
