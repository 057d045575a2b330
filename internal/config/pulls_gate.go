package config

import (
	"sync"
	"time"

	"stowage.dev/stowage/internal/kubelet"
)

var defaultSlotTimeout = sync.OnceValue(func() time.Duration {
	defaults, _ := new(File).Resolve(nil) // the empty file breaks no rule
	return defaults.ImagePullSlotTimeout.Duration
})

// NeedGate reports whether the limits ask for anything that k, which may be nil, does not do by itself.
func (p Pulls) NeedGate(k *kubelet.Kubelet) bool {
	if !p.Enabled || k == nil {
		return p.Enabled
	}
	own := k.OwnConfig()
	parallel := Pulls{SerializeImagePulls: own.SerializeImagePulls, MaxParallelImagePulls: own.MaxParallelImagePulls}.Parallel()
	limitsRegistry := p.MaxParallelImagePullsPerRegistry > 0
	for _, limit := range p.MaxParallelImagePullsByRegistry {
		limitsRegistry = limitsRegistry || limit > 0
	}
	return p.Parallel() != parallel || p.RegistryPullQPS != own.RegistryPullQPS || p.RegistryPullQPS > 0 && p.RegistryBurst != own.RegistryBurst ||
		limitsRegistry || p.CriticalImagePullSlot || p.ImagePullSlotTimeout.Duration > 0 && p.ImagePullSlotTimeout.Duration != defaultSlotTimeout()
}

// KeepsNeedGate reports whether only the gate can keep listed images from the collector of k, which may be nil,
// or a warm image from pods that lack credentials. hasLogins says whether keepWarmSecretFile exists.
func (c Collection) KeepsNeedGate(k *kubelet.Kubelet, hasLogins bool) bool {
	if !c.Enabled || c.ImageGCDryRun || len(c.KeepImages)+len(c.KeepWarmImages) == 0 {
		return false
	}
	return k == nil || k.Config.CollectsImages() || hasLogins && len(c.WarmImages(true)) < len(c.KeepWarmImages)
}
