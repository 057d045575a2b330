package install

import (
	"bytes"
	"fmt"
	"os"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

const endpointKey = "imageServiceEndpoint"

// gateValues point the kubelet at the gate and lift its own limits, which would
// fail early pulls and keep the rest from reaching the queue.
var gateValues = []value{
	{endpointKey, `"unix://` + gateapi.DefaultSocket + `"`},
	{"serializeImagePulls", "false"},
	{"maxParallelImagePulls", ""},
	{"registryPullQPS", "0"},
}

const dropInText = unitHeader + `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
imageServiceEndpoint: unix://` + gateapi.DefaultSocket + `
serializeImagePulls: false
maxParallelImagePulls: null
registryPullQPS: 0
`

var gateEdit = edit{dropIn: kubelet.GateDropIn, text: dropInText, backupSuffix: kubelet.GateBackupSuffix, values: gateValues, stands: func(config []byte) bool {
	return bytes.Contains(config, []byte(gateapi.DefaultSocket))
}}

// pointerFile is the file that an install writes.
func (t target) pointerFile() string { return gateEdit.file(t) }

// point makes the kubelet use the gate from its next start.
func (h *Host) point(t target) error {
	if err := h.makeEdit(gateEdit, t); err != nil {
		return err
	}
	k, err := h.readKubelet(t)
	if err != nil {
		return err
	}
	if c := k.Config; !c.OnGate() || c.SerializeImagePulls || c.MaxParallelImagePulls != 0 || c.RegistryPullQPS != 0 {
		return fmt.Errorf("a file in %s that sorts after %s overrides the image endpoint or the pull limits: rename it to sort earlier", t.ConfigDir, kubelet.GateDropIn)
	}
	return nil
}

// unpoint takes the gate out of the kubelet's files, and fails unless it is out.
func (h *Host) unpoint(t target) error {
	if err := h.undoEdit(gateEdit, t); err != nil {
		return err
	}
	if k, err := h.readKubelet(t); err == nil && k.Config.OnGate() {
		return fmt.Errorf("the kubelet's configuration names %s in a place that Stowage did not write: remove it there first", gateapi.DefaultSocket)
	}
	return nil
}

// readKubelet reads the files of t as a kubelet without other flags would.
func (h *Host) readKubelet(t target) (*kubelet.Kubelet, error) {
	return kubelet.FromFiles(os.DirFS(h.disk.root), t.ConfigFile, t.ConfigDir)
}
