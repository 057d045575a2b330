package cpus

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/duty/limits"
	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/placement"
)

var operations = flag.Int("operations", 400, "how many pod operations TestChaos makes")

// operationsPerSeed keeps the story of a failure short. The subtest's name is its seed.
const operationsPerSeed = 100

// TestChaos changes pods during up to three faults at once, and checks the kernel each time that the node has settled.
// The limits duty takes part, so quotas are checked along with cpusets.
// Every fourth seed runs on cgroup v1, every third on CRI-O, and two in five on crun.
func TestChaos(t *testing.T) {
	// These reach states that one seed in a thousand does, such as a quota lifted for a grant that the runtime never recorded.
	seeds := []uint64{220, 422, 473, 1429, 2999, 3629, 4266, 4745, 7723}
	for seed := range uint64(*operations / operationsPerSeed) {
		seeds = append(seeds, seed)
	}
	for _, seed := range slices.Compact(slices.Sorted(slices.Values(seeds))) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := newChaos(t, seed)
				defer func() {
					if t.Failed() {
						t.Log(strings.Join(c.story, "\n"))
					}
				}()
				for c.done < operationsPerSeed && !t.Failed() {
					if c.oneIn(6) {
						c.windDown()
					} else {
						c.round()
					}
				}
			})
		})
	}
}

// chaos is a node whose parts fail.
type chaos struct {
	*node
	keeper *limits.Keeper
	random *rand.Rand
	whole  grants.Rules
	done   int
	// faults counts those that are under way.
	faults int
	story  []string

	// up is false while the agent is dead or stopped. passing is true while its loop runs.
	up, passing bool
	// stalls makes the next hook time out. late then holds it, for when the agent wakes.
	stalls bool
	late   func()
	// cache is the agent's copy of the API during an outage, and else nil.
	cache map[string]*corev1.Pod
	// runtimeAway is true while the runtime restarts, and runtimeDown if its calls fail meanwhile.
	busDown, runtimeAway, runtimeDown bool
	// writesLeft counts down the cgroup writes until the agent is killed. writesFail fails some.
	writesLeft int
	writesFail bool
	// between is how many operations may still come between two calls of a listing.
	between int

	// resized holds the IDs of the containers that were resized in this round, and lost the CPUs that were withdrawn.
	resized map[string]bool
	lost    cpuset.Set
}

func newChaos(t *testing.T, seed uint64) *chaos {
	random := rand.New(rand.NewPCG(seed, 0))
	kernel := nodetest.NewKernel
	if seed%4 == 3 {
		kernel = nodetest.NewKernelV1
	}
	n := newNodeOn(t, kernel, func(r *grants.Rules) {
		r.Policy.Topology.Policy = pick(random, placement.TopologyNone, placement.TopologyRestricted, placement.TopologySingleNode)
		r.Policy.Topology.PodScope, r.Policy.Memory.Static = random.IntN(2) == 0, random.IntN(2) == 0
	})
	n.CRIO, n.LowLevel = seed%3 == 2, [...]nodetest.LowLevel{nodetest.Runc, nodetest.Crun, nodetest.Runc, nodetest.OldCrun, nodetest.Runc}[seed%5]
	c := &chaos{node: n, random: random, whole: n.rules}
	c.Deliver, c.Pause = c.hook, c.mayPass
	c.Kernel.BeforeWrite.Set(c.beforeWrite)
	c.Systemd.Fail.Set(func() error {
		if c.busDown {
			return errInjected
		}
		return nil
	})
	// cgroup v1 may refuse the runtime's cpuset, but only during a fault.
	c.Refused = func(err error) {
		if c.faults == 0 {
			t.Error(err)
		}
	}
	c.tell("policy %+v, memory %t, CRI-O %t, low-level runtime %d", n.rules.Policy.Topology, n.rules.Policy.Memory.Static, n.CRIO, n.LowLevel)
	c.newAgent()
	return c
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

func (c *chaos) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *chaos) tell(format string, args ...any) {
	c.story = append(c.story, fmt.Sprintf(format, args...))
}

func (c *chaos) round() {
	before := c.runningGrants()
	c.resized, c.lost = map[string]bool{}, cpuset.Set{}
	c.suffer(faults)
	c.checkKernel()
	c.checkUnmoved(before)
}

// suffer changes pods during some of the faults, each of which begins and ends within the one before, and lets the node settle.
func (c *chaos) suffer(among []injection) {
	work := func() {
		for range 1 + c.random.IntN(6) {
			c.operate()
			c.mayPass()
		}
		for _, p := range c.SortedPods() {
			if p.Orphan && c.oneIn(2) {
				c.remove(p)
			}
		}
	}
	for _, i := range c.random.Perm(len(among))[:min(len(among), c.random.IntN(4))] {
		f, within := among[i], work
		work = func() {
			c.tell("--- %s", f.name)
			c.faults++
			f.around(c, within)
			c.faults--
			c.tell("--- no longer: %s", f.name)
		}
	}
	work()
	c.connect()
	time.Sleep(time.Minute)
	c.settle()
	c.tell("settled: %s", c.picture())
	c.checkPartitions()
}

// settle runs the duties until they have nothing left to do.
func (c *chaos) settle() {
	ctx := c.t.Context()
	for last := range 3 {
		c.must(c.ListRuntime(ctx))
		notes, err := c.Reconcile(ctx)
		if c.must(err); last == 2 && len(notes) > 0 {
			c.t.Errorf("left undone: %v", notes)
		}
		_, err = c.keeper.Pass(ctx, true)
		if c.must(err); c.Grants.WindingDown() {
			c.left = c.Undo(ctx, c.keeper.RestoreQuotas).all()
		}
	}
}

// mayPass lets the agent's loop run once, now and then. Its errors are those of the fault.
func (c *chaos) mayPass() {
	if !c.up || c.passing || !c.oneIn(4) {
		return
	}
	c.passing = true
	defer func() { c.passing = false }()
	c.tell("  pass")
	if c.oneIn(2) {
		c.tell("  listing")
		_ = c.ListRuntime(c.t.Context())
	}
	if c.up {
		_, _ = c.Reconcile(c.t.Context())
	}
	if c.up && c.oneIn(2) {
		c.tell("  limits")
		_, _ = c.keeper.Pass(c.t.Context(), c.oneIn(2))
	}
}
