package cluster

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Unanswered is a node whose agent could not be asked.
type Unanswered struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// eachNode calls ask for the nodes, many at a time, and returns the answers in the nodes' order.
func eachNode[T any](ctx context.Context, nodes []string, ask func(ctx context.Context, node string) (T, error)) (answers []T, unanswered []Unanswered) {
	all, failures := make([]T, len(nodes)), make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, node := range nodes {
		group.Go(func() error {
			all[i], failures[i] = ask(ctx, node)
			return nil
		})
	}
	_ = group.Wait() // each has its own
	for i, err := range failures {
		if err == nil {
			answers = append(answers, all[i])
		} else {
			unanswered = append(unanswered, Unanswered{nodes[i], err.Error()})
		}
	}
	return answers, unanswered
}
