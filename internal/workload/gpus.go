package workload

import (
	"context"
	"io/fs"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/internal/host/locality"
)

// HookedGPUs names, as NAMESPACE/POD/CONTAINER, the live containers whose GPUs a hook injected.
// It asks the runtime only where NVIDIA's driver is loaded under root.
func HookedGPUs(ctx context.Context, runtime Runtime, root fs.FS) (names []string, err error) {
	if !locality.HasNVIDIADriver(root) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	containers, err := runtime.Containers(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range containers {
		if StateOf(c.GetState()) == Exited {
			continue
		}
		reply, err := runtime.Inspect(ctx, c.GetId())
		if status.Code(err) == codes.NotFound {
			continue
		}
		if err != nil {
			return nil, err
		}
		if FromStatus(root, BestEffort, reply, false).Devices.HookedGPU {
			labels := c.GetLabels()
			names = append(names, labels["io.kubernetes.pod.namespace"]+"/"+labels["io.kubernetes.pod.name"]+"/"+c.GetMetadata().GetName())
		}
	}
	slices.Sort(names)
	return names, nil
}
