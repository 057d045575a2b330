package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/test/csidriver/guest"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

// everyDuty leaves a mark in each part of the state.
var everyDuty = settings(`cpuManagerPolicy: static
reservedSystemCPUs: 0-1
cpuManagerPolicyOptions: {strict-cpu-reservation: true}
memoryManagerPolicy: Static
reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
imageMaximumGCAge: 1000h
statusStartJitter: 0s
volumeDrivers: [{name: ` + guest.Name + `, attachSlots: 7}]`)

// removalNode is a node with pods, and its state from before Stowage came.
type removalNode struct {
	*node
	pinned        *corev1.Pod
	cgroups       string
	host, cluster []string
}

func useWithoutStowage(n *node) *removalNode {
	n.withoutAgent()
	n.sh("mkdir -p /var/lib/stowage /run/stowage; rm -f /var/lib/stowage/*.json /var/lib/stowage/mode-label /var/lib/stowage/released")
	n.cleanup(func(ctx context.Context) error {
		_, err := n.Run(ctx, "rm -f /var/lib/stowage/released")
		return err
	})
	n.eventually("a Node without Stowage's marks", n.unmark)
	crd, err := fleet.TopologyCRD(n.ctx, n.Store)
	n.must(err)
	n.deleteLater("-f", crd)
	n.kubectl("apply", "-f", crd)
	n.startDriver("39")
	r := &removalNode{node: n, pinned: lab.Pod("pinned", lab.Container("c", lab.Guaranteed("2", "32Mi")))}
	shared := lab.Pod("shared", lab.Container("c", lab.Burstable("1")))
	n.start(r.pinned, shared)
	n.resize(r.pinned, "c", "memory", "48Mi") // which earns it a condition
	n.shows("pod/pinned", "{.status.containerStatuses[0].resources.limits.memory}", "48Mi")
	n.shows(guestCSINode, guest.CountPath, "39")
	r.cgroups = ". kubepods-burstable.slice kubepods-besteffort.slice"
	for _, pod := range []string{"pinned", "shared"} {
		dir := n.process(pod, lab.Pause).PodCgroup()
		r.cgroups += " " + dir + " " + dir + "/*.scope"
	}
	r.host, err = r.hostState()
	n.must(err)
	r.cluster, err = r.clusterState()
	n.must(err)
	return r
}

// unmark removes what earlier tests' agents have left, without the code under test.
func (n *node) unmark() error {
	node, err := n.Node(n.ctx)
	if err != nil {
		return err
	}
	ours := func(name string) bool { return strings.HasPrefix(strings.ToLower(name), "stowage") }
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return ours(key) })
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return ours(string(c.Type)) })
	_, err = n.Client.CoreV1().Nodes().UpdateStatus(n.ctx, node, metav1.UpdateOptions{})
	return err
}

func (r *removalNode) step(name string, run func(r *removalNode)) {
	if !r.node.step(name, func(n *node) { sub := *r; sub.node = n; run(&sub) }) {
		r.t.FailNow() // each step builds on the last
	}
}

// hostState is what the pods' processes get from the kernel, and Stowage's files. It needs no API server.
func (r *removalNode) hostState() ([]string, error) {
	out, err := r.Run(r.ctx, `cd /sys/fs/cgroup/kubepods.slice
for dir in `+r.cgroups+`; do
	set -- "$@" $dir/cpuset.cpus.effective $dir/cpuset.mems.effective $dir/cpu.max $dir/cpu.weight $dir/memory.max
	for pid in $(cat $dir/cgroup.procs); do grep -H _allowed_list /proc/$pid/status; done
done
grep -H '' "$@" | grep -v '^[^/]*/cpu.weight'
find /var/lib/stowage -name images.json
`+footprint)
	return strings.Split(out, "\n"), err
}

// clusterState is all that the API server has on the node which an agent may write.
func (r *removalNode) clusterState() ([]string, error) {
	node, err := r.Node(r.ctx)
	if err != nil {
		return nil, err
	}
	csiNode, err := r.Client.StorageV1().CSINodes().Get(r.ctx, lab.NodeName, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	drivers, _ := json.Marshal(csiNode.Spec)
	topologies, err := r.Client.CoreV1().RESTClient().Get().AbsPath("/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies").DoRaw(r.ctx)
	if err != nil {
		return nil, err
	}
	state := []string{
		fmt.Sprint("declared ", node.Status.DeclaredFeatures), fmt.Sprint("taints ", node.Spec.Taints), fmt.Sprint("annotations ", node.Annotations),
		fmt.Sprint("CSINode ", csiNode.Annotations, string(drivers)), fmt.Sprint("topologies ", strings.Count(string(topologies), `"zones"`)),
	}
	for key, value := range node.Labels {
		state = append(state, "label "+key+"="+value)
	}
	for _, c := range node.Status.Conditions {
		state = append(state, fmt.Sprint("condition ", c.Type, "=", c.Status))
	}
	err = r.Refresh(r.ctx, r.pinned)
	for _, c := range r.pinned.Status.Conditions {
		state = append(state, fmt.Sprint("pod condition ", c.Type))
	}
	return slices.Sorted(slices.Values(state)), err
}

// same returns how a state differs from want.
func same(want []string, state func() ([]string, error)) error {
	now, err := state()
	if diff := cmp.Diff(want, now); err == nil && diff != "" {
		err = fmt.Errorf("the state differs (-want +got):\n%s", diff)
	}
	return err
}

// awaitTaken waits until the state shows the work of every duty, so that a later comparison proves something.
func (r *removalNode) awaitTaken(more ...string) {
	r.t.Helper()
	dir := r.process("pinned", "c").PodCgroup()
	r.eventually("every duty to leave its mark", func() error {
		host, err := r.hostState()
		if err != nil {
			return err
		}
		cluster, err := r.clusterState()
		added := strings.Join(slices.DeleteFunc(append(host, cluster...), func(line string) bool {
			return slices.Contains(r.host, line) || slices.Contains(r.cluster, line)
		}), "\n")
		for _, mark := range append(more, "kubepods-burstable.slice/cpuset.cpus.effective:", "Mems_allowed_list", ".scope/cpu.max:max", dir+"/cpu.max:max", "images.json",
			"label stowage.dev/exclusive-cpus", "condition StowageReady=True", "pod condition stowage.dev/", `"count":7`, "topologies 1") {
			if err == nil && !strings.Contains(added, mark) {
				err = fmt.Errorf("%q is not among the changes:\n%s", mark, added)
			}
		}
		return err
	})
}

// requireHostAsBefore does not wait: what has said that it is done must be. A reload shows what systemd remembers.
func (r *removalNode) requireHostAsBefore() {
	r.t.Helper()
	r.check(same(r.host, r.hostState))
	r.sh("systemctl daemon-reload")
	r.check(same(r.host, r.hostState))
}

func (r *removalNode) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Error(err)
	}
}
