// Command lab starts, stops and looks into the lab.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

const usage = `usage: lab up | reset | down | sh SCRIPT | kubectl ARGS | logs | linter | arm-emulator`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	switch args[0] {
	case "up", "reset":
		l, err := lab.Open(ctx, lab.Options{Profile: lab.Standard(), Keep: true, Fresh: args[0] == "reset"})
		if err != nil {
			return err
		}
		fmt.Print(l.Directions())
		return l.Close()
	case "down":
		return lab.Down(ctx)
	case "linter":
		return printPath(ctx, parts.Store.Lint)
	case "arm-emulator":
		return printPath(ctx, parts.Store.ArmEmulator)
	case "sh", "kubectl", "logs":
		return look(ctx, args[0], args[1:])
	}
	return errors.New(usage)
}

// printPath prints the path of a program, which it fetches first if need be.
func printPath(ctx context.Context, of func(parts.Store, context.Context) (string, error)) error {
	store, err := parts.Open()
	if err != nil {
		return err
	}
	path, err := of(store, ctx)
	if err == nil {
		fmt.Println(path)
	}
	return err
}

func look(ctx context.Context, how string, args []string) error {
	l, err := lab.Peek(ctx)
	if err != nil {
		return err
	}
	var out string
	switch how {
	case "kubectl":
		cmd := l.KubectlCommand(ctx, args...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "", os.Stdin, os.Stdout, os.Stderr
		return cmd.Run()
	case "sh":
		out, err = l.Run(ctx, strings.Join(args, " "))
	default:
		out, err = l.SaveLogs(ctx, "manual")
	}
	if out != "" {
		fmt.Println(out)
	}
	return err
}
