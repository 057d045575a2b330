package main

import (
	"context"
	"errors"
	"fmt"

	"stowage.dev/stowage/test/lab"
)

func refusal(ctx context.Context, l *lab.Lab) error {
	say("A pod asks for 5 CPUs, and no NUMA node has that many. It stays Pending, and says why.")
	pod := lab.Pod("too-wide", lab.Container("main", lab.Guaranteed("5", "64Mi")))
	if err := l.Create(ctx, pod); err != nil {
		return err
	}
	err := lab.Wait(ctx, "the refusal", func(ctx context.Context) error {
		err := l.Refresh(ctx, pod)
		if state := lab.Status(pod, "main").State; state.Waiting == nil || state.Waiting.Reason != "CreateContainerError" {
			return fmt.Errorf("it is %s", &state)
		}
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(showStowage(ctx, l, "explain default/too-wide", "NUMA"), l.Delete(ctx, pod))
}
