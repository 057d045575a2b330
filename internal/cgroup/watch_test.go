package cgroup

import "testing"

func TestOnlyAnotherValueCallsForAPass(t *testing.T) {
	r := newRig(t)
	if !r.differs(r.burstable) {
		t.Error("before the first pass a write is passed over")
	}
	r.mustApply("2-7", "4-7", "2-3")
	if r.differs(r.burstable) || r.differs(r.tree.root) {
		t.Error("the pass's own writes call for another")
	}
	r.kernel.Set(r.tree.root, list("0-7")) // as a starting kubelet does
	if !r.differs(r.tree.root) {
		t.Error("a reset fence is passed over")
	}
}
