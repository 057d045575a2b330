package footprint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/numatest"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
	"stowage.dev/stowage/test/fleet"
	"stowage.dev/stowage/test/lab"
)

// settings switch every duty on.
const settings = `apiVersion: stowage.dev/v1alpha1
kind: StowageConfiguration
cpuManagerPolicy: static
reservedSystemCPUs: 0-1
cpuManagerPolicyOptions: {strict-cpu-reservation: "true"}
serializeImagePulls: false
maxParallelImagePulls: 3
imageMaximumGCAge: 168h
imageGCHighThresholdPercent: 100
keepImages: ["registry.example/team-0/*"]
`

// The agent runs for warmUp before it is measured for idle, which is twice its longest period.
const warmUp, idle = 35 * time.Second, 2 * time.Minute

// BenchmarkFootprint reports the agent's and the gate's CPU time and most memory on a full node at rest.
// One pass is the measurement.
func BenchmarkFootprint(b *testing.B) {
	for _, scale := range []int{1, 10} {
		b.Run(fmt.Sprintf("containers=%d/images=%d", 250*scale, 500*scale), func(b *testing.B) {
			n := startNode(b, scale)
			n.rest(warmUp, func() {})
			var resident, anonymous, gate float64
			began, agentWas, gateWas := time.Now(), n.agent.cpuTime(), n.gate.cpuTime()
			n.rest(idle, func() {
				resident, anonymous = max(resident, n.agent.mebibytes("VmRSS")), max(anonymous, n.agent.mebibytes("RssAnon"))
				gate = max(gate, n.gate.mebibytes("RssAnon"))
			})
			took := time.Since(began).Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*(n.agent.cpuTime()-agentWas).Seconds()/took, "agent-%core")
			b.ReportMetric(resident, "agent-resident-MiB")
			b.ReportMetric(anonymous, "agent-anon-MiB")
			b.ReportMetric(n.agent.mebibytes("VmHWM"), "agent-peak-MiB")
			b.ReportMetric(100*(n.gate.cpuTime()-gateWas).Seconds()/took, "gate-%core")
			b.ReportMetric(gate, "gate-anon-MiB")
			must(b, n.atWork(b.Context()))
			must(b, withholds(b.Context(), n.client))
		})
	}
}

type node struct {
	host
	client      kubernetes.Interface
	members     []*member
	agent, gate process
	listen      string
	kubelet     runtimeapi.ImageServiceClient
}

// startNode returns when both programs work on a node of 64 CPUs, 250 pods and 500 images, times scale.
func startNode(b *testing.B, scale int) *node {
	ctx, n := b.Context(), &node{}
	cluster, err := fleet.Start(ctx)
	must(b, err)
	b.Cleanup(func() { must(b, cluster.Close()) })
	n.client = cluster.Client
	_, err = cluster.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	must(b, err)
	credentials, err := cluster.AddNode(ctx, lab.NodeName, "v1.37.2")
	must(b, err)
	must(b, cluster.PatchStatus(ctx, lab.NodeName, fmt.Sprintf(`{"capacity":%s,"allocatable":%[1]s}`, fmt.Sprintf(`{"cpu":%d,"memory":"512Gi"}`, 64*scale))))
	must(b, publishPlaceholder(ctx, cluster.Client))
	var group errgroup.Group
	group.SetLimit(8)
	for i := range 250 * scale {
		m := newMember(i)
		n.members = append(n.members, m)
		group.Go(func() error { return m.publish(ctx, cluster.Client) })
	}
	must(b, group.Wait())

	n.host = newHost(b, numatest.Spec{Sockets: 2, NodesPerSocket: 2, CachesPerNode: scale, CoresPerCache: 8, Threads: 2, Adjacent: true}.Machine(), n.members)
	n.write("etc/stowage.yaml", settings)
	kubeconfig := clientapi.Config{
		CurrentContext: "lab",
		Contexts:       map[string]*clientapi.Context{"lab": {Cluster: "lab", AuthInfo: "agent"}},
		Clusters:       map[string]*clientapi.Cluster{"lab": {Server: credentials.Host, CertificateAuthorityData: credentials.CAData, CertificateAuthority: credentials.CAFile}},
		AuthInfos:      map[string]*clientapi.AuthInfo{"agent": {Token: credentials.BearerToken}},
	}
	must(b, clientapi.FlattenConfig(&kubeconfig))
	must(b, clientcmd.WriteToFile(kubeconfig, n.path("etc/kubeconfig")))
	serveRuntime(b, n.path("run/cri"), n.path("run/nri"), n.members, 500*scale)

	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(b, err)
	n.listen = free.Addr().String()
	must(b, free.Close())
	n.gate = n.start("gate serve --config=/etc/stowage.yaml --upstream=/run/cri")
	n.agent = n.start("run --placeholder --allocatable-policy --config=/etc/stowage.yaml --kubeconfig=/etc/kubeconfig --runtime-socket=/run/cri --nri-socket=/run/nri --node-name=" + lab.NodeName + " --listen=" + n.listen)
	conn, err := gateapi.Dial(n.path(gateapi.DefaultSocket))
	must(b, err)
	b.Cleanup(func() { must(b, conn.Close()) })
	n.kubelet = runtimeapi.NewImageServiceClient(conn)
	must(b, lab.Wait(ctx, "the agent to be ready", func(ctx context.Context) error { return n.get(ctx, "/readyz") }))
	for _, m := range n.members {
		_, err := n.kubelet.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: imageName(m.image)}})
		must(b, err)
	}
	return n
}

// rest plays the kubelet's probes and image listings and a metrics scraper, and calls sample twice a second.
func (n *node) rest(length time.Duration, sample func()) {
	const step = 500 * time.Millisecond
	ctx := n.b.Context()
	for at := time.Duration(0); at < length; at += step {
		for route, period := range map[string]time.Duration{"/readyz": 5 * time.Second, "/healthz": 20 * time.Second, "/metrics": 30 * time.Second} {
			if at%period == 0 {
				must(n.b, n.get(ctx, route))
			}
		}
		if at%(30*time.Second) == 0 {
			_, err := n.kubelet.ListImages(ctx, &runtimeapi.ListImagesRequest{})
			must(n.b, err)
		}
		time.Sleep(step)
		sample()
	}
}

func (n *node) get(ctx context.Context, route string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.listen+route, nil)
	if err != nil {
		return err
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %s", route, reply.Status, body)
	}
	return errors.Join(err, reply.Body.Close())
}

// atWork fails for an agent that was cheap because it did not see the whole node.
func (n *node) atWork(ctx context.Context) error {
	status, err := control.Get[report.Status](ctx, n.path(control.DefaultSocket), report.StatusRoute)
	if err != nil {
		return err
	}
	images, err := control.Get[report.Images](ctx, n.path(control.DefaultSocket), report.ImagesRoute)
	if err != nil {
		return err
	}
	pinned := 0
	for _, pod := range status.CPUs.Pods {
		if pod.Containers[0].Exclusive {
			pinned++
		}
	}
	const form = "%s through %s: %d pods, %d pinned, %d findings; %d images, collection %s, gate %t"
	got := fmt.Sprintf(form, status.Reason, status.CPUs.GrantsThrough, len(status.CPUs.Pods), pinned, len(status.Resize.Findings), len(images.Images), images.Collection+images.Error, images.Gate)
	if pods := len(n.members); got != fmt.Sprintf(form, "Ready", "NRI", pods, pods/pinnedEvery, 0, 2*pods, "on", true) {
		return fmt.Errorf("the agent is %s; its first findings are %v", got, status.Resize.Findings[:min(3, len(status.Resize.Findings))])
	}
	return nil
}
