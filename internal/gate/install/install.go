package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
)

// DefaultTimeout is how long the gate, and then the kubelet, have to prove healthy.
const DefaultTimeout = 2 * time.Minute

// Options adjust an install or an uninstall. The zero value suits a running node.
type Options struct {
	// NoRestart only writes files, which take effect when the kubelet next starts.
	NoRestart bool
	// ByAgent marks the agent's own request. That does not repeat an install that failed,
	// and waits for the API server before it restarts the kubelet.
	ByAgent bool
	// AllowGPUDisruption permits a daemon-reload beside containers whose GPUs a hook injected.
	AllowGPUDisruption bool
	// Unchecked lets a handback go ahead where the node's pods cannot be read.
	Unchecked bool
	// Upstream overrides the image service that the kubelet uses now.
	Upstream string
	Timeout  time.Duration
	// The kubelet's unit and files, where it is not running.
	KubeletUnit, KubeletConfig, KubeletConfigDir string
}

// Outcome says what an install or an uninstall did, in words for the operator.
type Outcome string

// The outcomes.
const (
	Installed    Outcome = "The pull gate is installed, and the kubelet's calls cross it."
	Upgraded     Outcome = "The pull gate is up to date again. The kubelet was not restarted."
	Current      Outcome = "The pull gate is already installed and up to date."
	Prepared     Outcome = "The pull gate's files are in place. They take effect when the kubelet and the gate next start."
	Removed      Outcome = "The pull gate is removed, and the kubelet's configuration restored."
	NotInstalled Outcome = "No pull gate is installed."
)

const notePrefix = "\nnote: "

func (o Outcome) withNote(note string) Outcome {
	if note == "" {
		return o
	}
	return o + Outcome(notePrefix+note)
}

// Split returns one of the outcomes above, and the note that follows it, if any.
func (o Outcome) Split() (Outcome, string) {
	plain, note, _ := strings.Cut(string(o), notePrefix)
	return Outcome(plain), note
}

// Install installs, upgrades or repairs the gate. After an error the kubelet's
// configuration is as it was, or the host is still putting it back.
func (h *Host) Install(ctx context.Context, options Options) (Outcome, error) {
	h.allowGPUDisruption, h.byAgent = options.AllowGPUDisruption, options.ByAgent
	if err := h.checkHost(options.NoRestart); err != nil {
		return "", err
	}
	unlock, err := h.settle(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	j, err := h.plan(ctx, options)
	if err != nil {
		return "", err
	}
	if j.Action == upgrade && h.upToDate(ctx, j, options.NoRestart) {
		return Current, errors.Join(h.writeSettings(j.Settings), h.tidy(ctx))
	}
	if failed, _ := load[failure](h.disk, failureFile); options.ByAgent && failed != nil && failed.Fingerprint == j.Fingerprint {
		return "", errors.New(failed.Message)
	}
	note, err := h.checkHarm(ctx, j.Action == activate && !options.NoRestart)
	if err != nil {
		return "", err
	}
	if options.NoRestart {
		return Prepared, h.prepare(ctx, j)
	}
	if err := h.submit(ctx, j, unlock); err != nil {
		return "", err
	}
	if j.Action == upgrade {
		return Upgraded, nil
	}
	return Installed.withNote(note), nil
}

// plan reads the host and decides. It changes nothing.
func (h *Host) plan(ctx context.Context, options Options) (*journal, error) {
	was, err := h.loadRecord()
	if err != nil {
		return nil, err
	}
	k, t, err := h.locate(ctx, options, was)
	if err != nil {
		return nil, err
	}
	if k.PID == 0 && !options.NoRestart {
		return nil, errors.New("the kubelet is not running, so its health cannot be checked: start it, or use --no-restart")
	}
	if err := h.checkKubelet(k, t); err != nil {
		return nil, err
	}
	own, running := k.OwnConfig(), h.runningKubelet()
	j := &journal{
		Action: activate, Timeout: cmp.Or(options.Timeout, DefaultTimeout), Settings: settingsText(own),
		Want: record{Kubelet: t, ByAgent: options.ByAgent}, Targets: was.targetsFrom(t), Was: was,
	}
	want, given := &j.Want, options.Upstream
	want.Earlier = j.Targets[1:]
	if want.Binary, err = binaryName(h.executable); err != nil {
		return nil, err
	}
	if was != nil {
		want.ByAgent, want.Previous = was.ByAgent, was.Binary
		if was.Binary == want.Binary {
			want.Previous = was.Previous
		}
		if was.UpstreamGiven {
			given = cmp.Or(given, was.Upstream)
		}
	}
	switch want.UpstreamGiven = given != ""; {
	case given != "" || k.PID != 0:
		want.Upstream = gateapi.SocketPath(cmp.Or(given, k.OwnImageService()))
	case was != nil:
		want.Upstream = was.Upstream
	default: // a flag may name the runtime, and a kubelet does not start on a wrong guess
		return nil, errors.New("the kubelet is not running, so its runtime is unknown: give the runtime's socket with --upstream")
	}
	if err := h.checkUpstream(want.Upstream); err != nil {
		return nil, err
	}
	if k.PID != 0 {
		if err := h.images(ctx, want.Upstream); err != nil {
			return nil, fmt.Errorf("no image service answers at %s: start it, or give its socket with --upstream: %w", want.Upstream, err)
		}
	}

	pointed := k.Config.OnGate()
	switch {
	case was != nil && running.PID != 0 && was.Unaware == running,
		!pointed && !h.disk.exists(path.Join(unitDir, socketUnit)):
		want.Unaware = running
	// Silence calls for a restart, but is no proof that a rollback may skip one.
	case pointed && (running.PID == 0 || !h.bypassesGate(ctx, running.PID)):
		j.Action = upgrade
	}
	for _, unit := range want.units() {
		old, _ := h.disk.read(unit.Path)
		j.OldUnits = append(j.OldUnits, file{unit.Path, string(old)})
	}
	facts, err := json.Marshal(own)
	j.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(facts, "%q %q %q", want.Binary, want.Upstream, k.Args)))
	return j, err
}

// settingsText gives the gate the limits that the kubelet had.
func settingsText(own kubelet.Config) string {
	text := fmt.Sprintf(`# The kubelet's own limits. The agent's drop-in in settings.d overrides them.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
serializeImagePulls: %t
registryPullQPS: %d
registryBurst: %d
`, own.SerializeImagePulls, own.RegistryPullQPS, own.RegistryBurst)
	if own.MaxParallelImagePulls > 0 && !own.SerializeImagePulls {
		text += fmt.Sprintf("maxParallelImagePulls: %d\n", own.MaxParallelImagePulls)
	}
	return text
}

func (h *Host) upToDate(ctx context.Context, j *journal, filesOnly bool) bool {
	if j.Was == nil || !slices.Equal(j.OldUnits, j.Want.units()) || !h.disk.exists(socketLink) || !h.hasBinary(j.Want.Binary) {
		return false
	}
	if filesOnly {
		return true
	}
	_, err := h.probe(ctx, j.Want)
	return err == nil
}

// prepare needs no journal: it restarts nothing, and its order leaves a working node at every step.
func (h *Host) prepare(ctx context.Context, j *journal) error {
	if err := h.stageBinary(j.Want.Binary); err != nil {
		return err
	}
	if err := h.writeGate(j); err != nil {
		return err
	}
	if err := save(h.disk, recordFile, &j.Want); err != nil {
		return err
	}
	if h.booted() {
		if err := h.reload(ctx, "start "+socketUnit); err != nil {
			return err
		}
	}
	if j.Action == activate {
		if err := h.point(j.Want.Kubelet); err != nil {
			return errors.Join(err, h.unpoint(j.Want.Kubelet))
		}
	}
	return h.tidy(ctx)
}
