// Command demo shows Stowage at work on the lab's node, and leaves the lab running.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// A scene starts with the agent installed with strict and with the pods of setStage.
type scene struct {
	name string
	play func(context.Context, *lab.Lab) error
}

func scenes() []scene {
	return []scene{
		{"reservation", reservation},
		{"resize", resize},
		{"refusal", refusal},
		{"gate", pullGate},
		{"status", status},
		{"isolation", isolation},
		{"migration", migration},
		{"scheduling", scheduling},
	}
}

func main() {
	only := flag.String("run", "", "play only the scenes whose name matches")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(lab.Attended(ctx), *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	store, err := parts.Open()
	if err != nil {
		return err
	}
	l, err := lab.Open(ctx, lab.Options{Profile: lab.Quickest(store), Keep: true})
	if err != nil {
		return err
	}
	defer l.Close()
	if err := play(ctx, l, wanted); err != nil {
		logs, saveErr := l.SaveLogs(context.WithoutCancel(ctx), "demo")
		return errors.Join(fmt.Errorf("%w\nLogs are in %s, and `make lab-down` stops the lab", err, logs), saveErr)
	}
	say("%s", l.Directions())
	return nil
}

func play(ctx context.Context, l *lab.Lab, wanted *regexp.Regexp) error {
	if err := setStage(ctx, l); err != nil {
		return err
	}
	for _, s := range scenes() {
		if wanted.MatchString(s.name) {
			parts.Progress("playing the scene %s", s.name)
			say("== %s ==", s.name)
			if err := s.play(ctx, l); err != nil {
				return fmt.Errorf("scene %s: %w", s.name, err)
			}
		}
	}
	return nil
}
