package cgroup

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"stowage.dev/stowage/internal/nodetest"
	"stowage.dev/stowage/internal/workload"
)

// newV1Rig is a rig on cgroup v1. It also returns a Burstable pod's container.
func newV1Rig(t *testing.T) (r *rig, web string) {
	r = &rig{t: t, kernel: nodetest.NewKernelV1(t, list("0-7"))}
	tree, err := FindTree(r.kernel.Mount, "")
	if err != nil {
		t.Fatal(err)
	}
	r.Writer = NewWriter(tree.WithFiles(r.kernel), nil)
	r.burstable, r.slice = tree.classDir(workload.Burstable), tree.PodDir(workload.Pod{UID: "g", QoS: workload.Guaranteed})
	r.pause, r.app, web = r.slice+"/pause", r.slice+"/app", r.burstable+"/podb/web"
	for _, dir := range []string{r.slice, r.pause, r.app, filepath.Dir(web), web} {
		r.kernel.Mkdir(dir)
	}
	return r, web
}

func TestOnV1EveryCgroupIsWritten(t *testing.T) {
	r, web := newV1Rig(t)
	for _, sets := range [][3]string{{"0-3", "2-3", "0-1"}, {"4-7", "4-5", "6-7"}, {"2-7", "2-6", "7"}} {
		fence, pool, grant := sets[0], sets[1], sets[2]
		r.mustApply(fence, pool, grant)
		for dir, want := range map[string]string{r.tree.root: fence, r.burstable: pool, web: pool, r.slice: fence, r.pause: pool, r.app: grant} {
			r.expect(dir, want)
		}
	}
	writes := r.Writes()
	if r.mustApply("2-7", "2-6", "7"); r.Writes() != writes {
		t.Error("the same layout was written again")
	}
	r.mustApply("0-7", "0-7", "")
	r.expect(r.app, "0-7")
	r.expect(web, "0-7")
}

func TestOnV1NoWriteMakesAnOverlap(t *testing.T) {
	r, web := newV1Rig(t)
	r.mustApply("2-7", "4-7", "2-3")
	r.kernel.AfterWrite.Set(func() {
		if held, pool := r.kernel.Effective(r.app), r.kernel.Effective(web).Union(r.kernel.Effective(r.pause)); held.Overlaps(pool) {
			t.Errorf("between two writes the holder was on %s and the others on %s", held, pool)
		}
	})
	r.mustApply("2-7", "6-7", "2-5")
	r.mustApply("2-7", "3-7", "2")
}

func TestOnV1CgroupsOfOthersFollowOrAreCut(t *testing.T) {
	r, web := newV1Rig(t)
	copied, own, stranger := web+"/docker", web+"/docker/pinned", r.tree.root+"/stranger"
	for _, dir := range []string{copied, own, stranger} {
		r.kernel.Mkdir(dir)
	}
	r.kernel.Set(own, list("3-4"))
	r.mustApply("2-7", "4-7", "2-3")
	r.mustApply("1-7", "1,4-7", "2-3")
	for dir, want := range map[string]string{copied: "1,4-7", own: "4", stranger: "1-7"} {
		r.expect(dir, want)
	}
}

func TestOnV1APodThatStartsDuringAPassIsCovered(t *testing.T) {
	r, _ := newV1Rig(t)
	late := r.burstable + "/podlate"
	r.kernel.AfterWrite.Set(func() { r.kernel.Mkdir(late) })
	r.mustApply("2-7", "4-7", "2-3")
	r.expect(late, "4-7")
}

func TestOnV1ANarrowedContainerIsFoundInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, web := newV1Rig(t)
		r.mustApply("2-7", "4-7", "2-3")
		r.mustApply("2-7", "4-7", "2-3")
		r.kernel.Set(web, list("4"))
		time.Sleep(thoroughPeriod)
		r.mustApply("2-7", "4-7", "2-3")
		r.expect(web, "4-7")
	})
}

func TestOnV1AGrantAndItsProcessesReturnAfterHotplug(t *testing.T) {
	r, _ := newV1Rig(t)
	r.mustApply("2-7", "3-7", "2")
	procs := procsByController{r.kernel, map[string]string{r.tree.In("memory", r.app) + "/cgroup.procs": "42"}}
	r.tree.files = procs
	r.kernel.SetOnline(list("0-1,3-7"))
	if err := r.Apply(t.Context(), layoutOf("2-7", "3-7", "2")); !Concerns(err, "g") || Concerns(err, "b") {
		t.Errorf("a grant of an offline CPU gave %v", err)
	}
	r.kernel.SetOnline(list("0-7"))
	r.mustApply("2-7", "3-7", "2")
	r.expect(r.app, "2")
	if pids := procs.procs[r.app+"/cgroup.procs"]; pids != "42" {
		t.Errorf("the processes %q were moved back", pids)
	}
}

// procsByController is a kernel on which each controller has its own list of a cgroup's processes.
type procsByController struct {
	Files
	procs map[string]string
}

func (k procsByController) Read(path string) (string, error) {
	if pids, ok := k.procs[path]; ok {
		return pids, nil
	}
	return k.Files.Read(path)
}

func (k procsByController) Write(path, text string) error {
	if filepath.Base(path) != "cgroup.procs" {
		return k.Files.Write(path, text)
	}
	k.procs[path] = text
	return nil
}
