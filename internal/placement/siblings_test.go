package placement

import (
	"strconv"
	"testing"

	"stowage.dev/stowage/cpuset"
	"stowage.dev/stowage/internal/numatest"
)

func TestSiblingsOfReservedCPUsAreGrantedLast(t *testing.T) {
	machine := numatest.Spec{Sockets: 2, NodesPerSocket: 1, CachesPerNode: 1, CoresPerCache: 2, Threads: 2, Adjacent: true}.Machine()
	for _, policy := range []TopologyPolicy{TopologyNone, TopologySingleNode} {
		state, err := New(machine, Policy{Static: true, Reserved: cpuset.Of(0), Topology: Topology{Policy: policy}})
		for i := 0; i < 7 && err == nil; i++ {
			var placed Placement
			if placed, err = state.Place(Pod{UID: strconv.Itoa(i), Containers: []Container{{CPUs: 1}}}); placed.CPUs().Contains(1) != (i == 6) {
				t.Errorf("under %s grant %d is CPU %s", policy, i, placed.CPUs())
			}
		}
		if err != nil {
			t.Error(err)
		}
	}
}
