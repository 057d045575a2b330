package cluster

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	parallelScrapes = 25
	scrapeTimeout   = 20 * time.Second
	// A port-forward has a channel for data and one for errors. Both begin with the port's number.
	portData, portErrors = 0, 1
	portHeader           = 2
)

// AddLive asks at most limit agents for the figures that change too often to be kept on a Node, at
// two requests each. The error is a warning: it says what is missing from rows that are still good.
func (c *Cluster) AddLive(ctx context.Context, rows []Node, limit int) error {
	var wanted []*Node
	for i := range rows {
		if rows[i].Reason != "" {
			wanted = append(wanted, &rows[i])
		}
	}
	asked := wanted[:min(limit, len(wanted))]
	failures := make([]error, len(asked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScrapes)
	for i, row := range asked {
		group.Go(func() error {
			if failures[i] = c.addLive(ctx, row); apierrors.IsForbidden(failures[i]) {
				return failures[i] // the others would be refused too
			}
			return nil
		})
	}
	cause := group.Wait()
	if cause = cmp.Or(cause, cmp.Or(failures...)); cause != nil {
		return fmt.Errorf("free CPUs and pulls are unknown where a ? stands: %w", cause)
	}
	if limit > 0 && len(asked) < len(wanted) {
		return fmt.Errorf("only %d of %d agents were asked for free CPUs and pulls; choose nodes with -l, or raise --max-agents", len(asked), len(wanted))
	}
	return nil
}

func (c *Cluster) addLive(ctx context.Context, row *Node) error {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	pod, err := c.agentOn(ctx, row.Name)
	if errors.Is(err, errNoAgent) {
		// Nothing expires a condition.
		row.Ready = false
		row.degrade("NoAgent", "the rest is from an agent that no longer runs")
		return nil
	}
	var metrics map[string]int
	if err == nil {
		metrics, err = c.scrape(ctx, pod)
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", row.Name, cmp.Or(ctx.Err(), err))
	}
	row.answered = true
	free := 0
	for series, value := range metrics {
		if strings.HasPrefix(series, "stowage_free_cpus{") {
			free, row.FreeCPUs = free+value, &free
		}
	}
	for series, field := range map[string]**int{"stowage_largest_grant_cpus": &row.LargestGrant, "stowage_waiting_pods": &row.WaitingPods} {
		if value, known := metrics[series]; known && row.FreeCPUs != nil {
			*field = &value
		}
	}
	if pulls := func(state string) int { return metrics[`stowage_gate_current_pulls{state="`+state+`"}`] }; metrics["stowage_gate_up"] == 1 {
		row.Pulls = &Pulls{Running: pulls("running") + pulls("overdue"), Waiting: pulls("waiting")}
	}
	return nil
}

// scrape returns an agent's series that have whole values. It starts no process on the node.
func (c *Cluster) scrape(ctx context.Context, pod *corev1.Pod) (map[string]int, error) {
	s, err := c.open(ctx, pod, "portforward", url.Values{"ports": {metricsPort(pod)}}, portData)
	if err != nil {
		return nil, err
	}
	defer s.close()
	text, err := get(s, "/metrics")
	if said := s.channels[portErrors].Bytes(); err != nil && len(said) > portHeader {
		err = errors.New(string(said[portHeader:]))
	}
	metrics := map[string]int{}
	for line := range strings.Lines(text) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if n, err := strconv.Atoi(value); err == nil {
			metrics[series] = n
		}
	}
	return metrics, err
}

func get(s *stream, path string) (string, error) {
	if _, err := io.CopyN(io.Discard, s, portHeader); err != nil {
		return "", err
	}
	if _, err := io.WriteString(s, "GET "+path+" HTTP/1.1\r\nHost: agent\r\n\r\n"); err != nil {
		_, _ = io.Copy(io.Discard, s) // the cause may be on its way
		return "", err
	}
	reply, err := http.ReadResponse(bufio.NewReader(s), nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the agent answers %s", reply.Status)
	}
	text, err := io.ReadAll(reply.Body)
	return string(text), err
}

func metricsPort(pod *corev1.Pod) string {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if container.Name == agentContainer && port.Name == "metrics" {
				return strconv.Itoa(int(port.ContainerPort))
			}
		}
	}
	return "9847"
}
