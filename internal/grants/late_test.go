package grants

import (
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/workload"
)

func TestALateGrantGoesWhereTheMemoryIs(t *testing.T) {
	for size, want := range map[uint64]string{2: "a=8-9 pool=2-7,10-11", 5: "a=2,8-11 pool=3-7"} {
		b, r := newBench(t, config.Off, record("a", workload.Running, size, "")), rules(config.Enforce)
		r.Machine = numatest.Spec{Sockets: 3, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 4, Threads: 1}.Machine()
		r.Possible = r.Machine.Online
		b.must(b.SetRules(r))
		b.NoteMemory(b.Unplaced()[0], 2)
		b.Reconcile()
		b.expect(want)
	}
}

func TestThePoolHoldsUntilAStaticKubeletHasAppliedItsOwn(t *testing.T) {
	b, r := newBench(t, config.Enforce), rules(config.Enforce)
	b.run("a", 2)
	shared := record("b", workload.Running, 0, "")
	b.Record(sandbox("b"), shared)
	r.KubeletPinsCPUs = true
	b.must(b.SetRules(r))
	if _, changes := b.Layout(); changes {
		t.Error("the pool is lifted while a container only inherits it")
	}
	if all := b.Corrections(); len(all) != 1 || !all[0].LiftQuota || all[0].Pod.UID != "a" {
		t.Errorf("the kubelet's first update would bring the quota back: %+v", all)
	}
	shared.Resources.CPUs = cpuset.MustParse("0-1,4-7")
	b.Record(sandbox("b"), shared)
	if layout, changes := b.Layout(); !changes || !layout.KubeletsLeaves {
		t.Errorf("got %+v", layout)
	}
}
