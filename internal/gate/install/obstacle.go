package install

import (
	"errors"

	"stowage.dev/stowage/internal/kubelet"
)

// Obstacle returns why Install would refuse the host whose files are at root, or nil. It only reads.
// k is the running kubelet, or nil.
func Obstacle(root string, k *kubelet.Kubelet) error {
	h := &Host{disk: disk{root: root, inspect: inspectFilesystem}}
	switch err := h.checkHost(false); {
	case err != nil:
		return err
	case k == nil:
		return kubelet.ErrNotFound
	case k.Embedded:
		return errors.New("the kubelet is built into k3s, and cannot be restarted alone")
	}
	return h.checkKubelet(k, target{kubelet.DefaultUnit, k.ConfigFile, k.ConfigDir})
}
