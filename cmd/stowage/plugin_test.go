package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestPlugin(t *testing.T) {
	var c fakeCluster
	c.add("fit", "StowageReady True Ready", "stowage.dev/reserved-cpus True File 0-1", "stowage.dev/volume-counts True CSINode a=26,b=unlimited",
		"stowage.dev/exclusive-cpus True Working", "stowage.dev/pull-limit True Working", "stowage.dev/image-ageing False SwitchedOff")
	c.add("sick", "StowageReady False RuntimeUnavailable", "stowage.dev/exclusive-cpus False RuntimeUnavailable", "stowage.dev/pull-limit False No\x1bGate",
		"stowage.dev/excess-allocatable True AllocatableTooHigh")
	c.add("gone", "StowageReady True Observing", "Ready Unknown NodeStatusUnknown")
	c.add("bare", "Ready True KubeletReady")
	kubeconfig := c.start(t)
	t.Setenv("KUBECONFIG", kubeconfig)
	const table = `NODE  AGENT     RESERVED  FREE  PULLING  QUEUED  VOLUMES           FEATURES    DEGRADED                                          LARGEST  WAITING
fit   Ready     0-1       12    3        40      a=26,b=unlimited  cpus,pulls  -                                                 7        1
sick  NotReady  -         ?     ?        ?       -                 -           RuntimeUnavailable,No\x1bGate,AllocatableTooHigh  ?        ?
gone  NotReady  -         ?     ?        ?       -                 -           NodeNotReady,NoAgent                              ?        ?
bare  -         -         -     -        -       -                 -           -                                                 -        -
warning: free CPUs and pulls are unknown where a ? stands: node sick: connection refused
`
	for args, want := range map[string]struct {
		code int
		text string
	}{
		"":                          {0, table},
		"nodes -o json":             {0, `"freeCPUs": 12`},
		"nodes --max-agents 0":      {0, "gone  Observing"},
		"nodes --max-agents -1":     {2, "0 or more"},
		"nodse":                     {2, "unknown command"},
		"explain shop/db":           {0, "2-3, exclusive"},
		"explain -n shop pod/db":    {0, "2-3, exclusive"},
		"--context shop explain db": {0, "2-3, exclusive"},
		"explain db":                {1, "in namespace default"},
		"explain shop/db -n other":  {2, "leave out -n"},
		"explain shop/big":          {1, "on no node yet: Insufficient cpu"},
		"status fit":                {0, "a  shop/db/c  2-3"},
		"status node/fit -o svg":    {0, "CPU 2: shop/db/c"},
		"status fit -n elsewhere":   {1, `no agent runs on node "fit"`},
		"status sick":               {1, "stowage/sick: no agent answers"},
		"status locked":             {1, "you cannot exec"},
		"doctor fit":                {1, "failed   nri"},
		"--context absent":          {1, `context "absent" does not exist`},
		"--kubeconfig absent":       {1, "stat absent"},

		"__complete --context shop explain d": {0, "db\n"},
		"__complete status s":                 {0, "sick\n"},
		"__complete --context=":               {0, "default\nshop\n"},
	} {
		if out, code := runLine(t, "kubectl-stowage "+args); code != want.code || !strings.Contains(out, want.text) || strings.Contains(out, "\x1b") {
			t.Errorf("%s: exit %d with\n%s", args, code, out)
		}
	}
	t.Setenv("KUBECONFIG", writeFile(t, "unreadable"))
	if out, code := runLine(t, "kubectl-stowage explain shop/db --kubeconfig "+kubeconfig); code != 0 {
		t.Errorf("the flag does not win over KUBECONFIG: %s", out)
	}
}

func TestPluginStopsAskingOnceRefused(t *testing.T) {
	var c fakeCluster
	for range 100 {
		c.add("locked", "StowageReady True Ready")
	}
	out, code := runLine(t, "kubectl-stowage --kubeconfig "+c.start(t))
	if code != 0 || c.requests.Load() > 1+2*25 || !strings.Contains(out, "you cannot portforward") {
		t.Errorf("exit %d after %d requests:\n%s", code, c.requests.Load(), out)
	}
}

func TestPluginBoundsItsRequests(t *testing.T) {
	var c fakeCluster
	for i := range 1200 {
		c.add(fmt.Sprint("n", i), "StowageReady True Ready")
	}
	out, code := runLine(t, "kubectl-stowage --max-agents 5 --kubeconfig "+c.start(t))
	if lines := strings.Count(out, "\n"); code != 0 || lines != 1202 || c.requests.Load() != 3+2*5 || !strings.Contains(out, "only 5 of 1200 agents") {
		t.Errorf("exit %d with %d lines after %d requests", code, lines, c.requests.Load())
	}
}
