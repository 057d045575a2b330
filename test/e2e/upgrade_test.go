package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/lab"
	"stowage.dev/stowage/test/lab/parts"
)

// lastRelease is the commit from which users upgrade.
const lastRelease = "3306e7d"

func TestUpgradeFromTheLastRelease(t *testing.T) {
	onlyInFull(t)
	old := buildLastRelease(t)
	r := useWithoutStowage(use(t))
	// The gate is cleaned up before the images, whose clean-up installs an agent. The node reaches the registry that is served last.
	m := useImages(r.node)
	g := useGate(r.node)
	m.registry = g.registry
	unrestarted := r.samePIDs(r.pinned, lab.Pod("shared"))
	want := strictly(map[string]int{"pinned/c": 2})
	pullLimit := conditionPath("stowage.dev/pull-limit", "status")
	// The gate's own files change with its binary.
	besideGate := func() ([]string, error) {
		state, err := r.hostState()
		return slices.DeleteFunc(state, func(line string) bool { return strings.Contains(line, "gate") }), err
	}

	m.pull("older", m.tiny("older"))
	r.installRelease(old, everyDuty, withGate)
	r.awaitTaken("stowage-gate.socket")
	r.shows(guestNode, pullLimit, "True")
	m.awaitImage("older", "to age", func(img report.Image) bool { return img.AgeSeconds >= 10 })
	m.pull("newer", m.tiny("newer"))
	m.awaitImage("newer", "to age", func(img report.Image) bool { return img.AgeSeconds >= 2 })
	held, kubelet := r.settle(want), g.mainPID("kubelet")
	host, err := besideGate()
	r.must(err)
	for i, line := range host { // the grant becomes a partition, which leaves its ancestors' effective sets
		host[i] = strings.Replace(line, "cpuset.cpus.effective:2-15", "cpuset.cpus.effective:4-15", 1)
	}
	age, lead := m.ageAndLead("older", "newer")

	r.install(everyDuty, withGate)
	g.awaitAgentsBinary()
	g.awaitPulls("the limit to hold", func(p report.Pulls) bool { return p.Enforced })
	r.stays(want, held)
	r.eventually("the cgroups and the kubelet's files to be as the release had them", func() error { return same(host, besideGate) })
	unrestarted(r.node)
	if now := g.mainPID("kubelet"); now != kubelet {
		t.Errorf("the upgrade replaced the kubelet %s by %s", kubelet, now)
	}
	// Ages that began again could catch up on a slow node, but would be equal. Each is cut to whole seconds.
	if ageNow, leadNow := m.ageAndLead("older", "newer"); ageNow < age || leadNow < lead-1 || leadNow > lead+1 {
		t.Errorf("the older image was %d s old and %d s ahead of the newer, and is %d s old and %d s ahead", age, lead, ageNow, leadNow)
	}

	_, err = r.Helm(r.ctx, "uninstall", lab.Release)
	r.must(err)
	r.must(r.WaitNoAgent(r.ctx))
	r.requireHostAsBefore()
	r.check(same(r.cluster, r.clusterState))
	unrestarted(r.node)
	m.wantPresent("older", "newer")
	if left := r.sh("ls -A /var/lib/stowage"); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

// ageAndLead returns the seconds of one image's age, and by how many they exceed another's in the same listing.
func (m *imageNode) ageAndLead(older, newer string) (age, lead int64) {
	m.t.Helper()
	m.eventually("a listing with both images", func() error {
		all, err := m.images()
		if err != nil {
			return err
		}
		a, b := entryOf(all, m.ref(older)), entryOf(all, m.ref(newer))
		age, lead = a.AgeSeconds, a.AgeSeconds-b.AgeSeconds
		return unless(a.ID != "" && b.ID != "", "it has %+v and %+v", a, b)
	})
	return age, lead
}

// awaitAgentsBinary waits until the gate runs the same program as the agent, and its upgrade has ended.
func (g *gateNode) awaitAgentsBinary() {
	g.t.Helper()
	g.eventually("the gate to run the agent's binary", func() error {
		agent, err := g.AgentProcess(g.ctx)
		if err == nil {
			_, err = g.Run(g.ctx, fmt.Sprintf(`gate=$(systemctl show --value --property MainPID stowage-gate)
[ ! -e /var/lib/stowage/gate/journal.json ] && [ "$(md5sum </proc/$gate/exe)" = "$(md5sum </proc/%d/exe)" ]`, agent.PID))
		}
		return err
	})
}

// installRelease is install for the chart and the image of buildLastRelease.
func (n *node) installRelease(old lab.Artifacts, config string, values ...string) {
	n.t.Helper()
	tag, err := n.PushAgent(n.ctx, old)
	n.must(err)
	file := filepath.Join(n.t.TempDir(), "stowage.yaml")
	n.must(os.WriteFile(file, []byte(config), 0o600))
	values = append([]string{"liveReload=true", "minReadySeconds=0", "image.repository=" + lab.AgentRepository}, values...)
	_, err = n.Helm(n.ctx, "upgrade", "--install", "--create-namespace", "--reset-values", lab.Release, old.Chart(),
		"--set-file=config="+file, "--set="+strings.Join(values, ","), "--set-string=image.tag="+tag)
	n.must(err)
	n.must(n.WaitAgent(n.ctx))
}

func buildLastRelease(t *testing.T) lab.Artifacts {
	t.Helper()
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", lastRelease).Run() != nil {
		t.Skip("needs the commit " + lastRelease)
	}
	dir := t.TempDir()
	script := `git -C ../.. archive "$1" | tar -x -C "$2"; make -C "$2" dist ARCHS=amd64`
	if _, err := parts.Output(exec.CommandContext(t.Context(), "sh", "-ec", script, "sh", lastRelease, dir)); err != nil {
		t.Fatal(err)
	}
	return lab.Artifacts(filepath.Join(dir, "dist"))
}
