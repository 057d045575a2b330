package cpus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"stowage.dev/stowage/internal/grants"
	"stowage.dev/stowage/internal/workload"
)

// runtimeTimeout bounds one listing or update.
const runtimeTimeout = time.Minute

// ListRuntime lists the runtime into the grant manager. Unlike NRI it shows exited containers,
// whose grants wait for their restart. After an error the grant manager is as it was.
func (p *Pinner) ListRuntime(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	listing := p.Grants.BeginListing()
	listing.CgroupV1 = p.Writer.Tree().CgroupVersion() == 1
	containers, err := p.Runtime.Containers(ctx)
	if err != nil {
		return err
	}
	// Each listing is newer than the one that it must explain.
	sandboxes, err := p.Runtime.Sandboxes(ctx)
	if err != nil {
		return err
	}
	if listing.Cgroups, err = p.Writer.Tree().Pods(); err != nil {
		return fmt.Errorf("list pod cgroups: %w", err)
	}
	if listing.Leaves != nil {
		if listing.Pool, err = p.Writer.Pool(); err != nil {
			return fmt.Errorf("read the shared pool: %w", err)
		}
	}
	owners := map[string]int{}
	for _, s := range sandboxes {
		meta := s.GetMetadata()
		if qos, ok := listing.Cgroups[meta.GetUid()]; ok {
			owners[s.GetId()] = len(listing.Sandboxes)
			listing.Sandboxes = append(listing.Sandboxes, workload.Sandbox{
				Pod:     workload.Pod{UID: meta.GetUid(), Namespace: meta.GetNamespace(), Name: meta.GetName(), QoS: qos},
				ID:      s.GetId(),
				Ready:   s.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY,
				Handler: s.GetRuntimeHandler(),
			}.WithAnnotations(s.GetAnnotations()))
		}
	}
	if err := p.read(ctx, listing, owners, containers); err != nil {
		return err
	}
	p.Grants.Merge(listing)
	return nil
}

// read inspects the latest run of each container that the grant manager does not know. If that
// has no cpuset it may have been created without the agent, so the run before is read too.
// owners holds the index of each sandbox in the listing, by ID.
func (p *Pinner) read(ctx context.Context, listing *grants.Listing, owners map[string]int, listed []*runtimeapi.Container) error {
	slices.SortFunc(listed, func(a, b *runtimeapi.Container) int {
		return cmp.Or(cmp.Compare(b.GetMetadata().GetAttempt(), a.GetMetadata().GetAttempt()), cmp.Compare(b.GetCreatedAt(), a.GetCreatedAt()))
	})
	done := map[[2]string]bool{}
	for _, c := range listed {
		listing.Present[c.GetId()] = true
		at, ok := owners[c.GetPodSandboxId()]
		if !ok {
			continue
		}
		pod := listing.Sandboxes[at].Pod
		key := [2]string{pod.UID, c.GetMetadata().GetName()}
		if done[key] {
			continue
		}
		if listing.Leaves != nil && pod.MayPin() {
			listing.Leaves[c.GetId()] = p.Writer.LeafCPUs(pod, c.GetId())
		}
		if done[key] = listing.Knows(c.GetId(), workload.StateOf(c.GetState())); done[key] {
			continue
		}
		listing.Reading(pod.UID, c.GetId())
		reply, err := p.Runtime.Inspect(ctx, c.GetId())
		if status.Code(err) == codes.NotFound {
			continue
		}
		// Without an exited container's record only its grant is lost. A live one's might be given away twice.
		if err != nil && workload.StateOf(c.GetState()) == workload.Exited {
			p.Log.Debug("Could not read an exited container", "pod", pod.String(), "err", err)
			continue
		}
		if err != nil {
			return err
		}
		record := p.remembered(pod, workload.FromStatus(p.Root, pod.PlacedAs(), reply, p.Files.isNoted(pod, c.GetId())))
		sandbox := &listing.Sandboxes[at]
		*sandbox = p.withLayout(*sandbox, record)
		listing.Read[pod.UID] = slices.Insert(listing.Read[pod.UID], 0, record)
		done[key] = !pod.MayPin() || !record.Resources.CPUs.IsEmpty()
	}
	return nil
}
