package gate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"stowage.dev/stowage/internal/config"
	gateapi "stowage.dev/stowage/internal/gate/api"
	"stowage.dev/stowage/internal/kubelet"
	"stowage.dev/stowage/internal/notify"
)

// LimitsOf translates the pull settings.
func LimitsOf(p config.Pulls) gateapi.Limits {
	limits := gateapi.Limits{
		Parallel:     p.Parallel(),
		PerRegistry:  p.MaxParallelImagePullsPerRegistry,
		QPS:          p.RegistryPullQPS,
		Burst:        p.RegistryBurst,
		CriticalSlot: p.CriticalImagePullSlot,
		SlotTimeout:  p.ImagePullSlotTimeout.Duration,
	}
	if len(p.MaxParallelImagePullsByRegistry) > 0 {
		limits.Registries = maps.Clone(p.MaxParallelImagePullsByRegistry)
	}
	return limits
}

// provingTime is how long settings must stay as they are before they may loosen a limit. A file
// that is rewritten in place passes through states that are valid and limit nothing.
const provingTime = 5 * time.Second

// Follow keeps the limits at what file and the drop-ins in dir say, until ctx ends. It closes loaded after the
// first reading. Bad settings leave the limits as they are: the kubelet needs the gate whatever the file holds.
func (g *Gate) Follow(ctx context.Context, file, dir string, node func() *kubelet.Kubelet, loaded chan<- struct{}) {
	log := g.options.Log
	lastGood, err := load[gateapi.Limits](g.options.StateDir, limitsFile)
	if err != nil {
		log.Error("the last good limits are lost", "error", err)
	}
	if lastGood != nil {
		g.queue.SetLimits(*lastGood)
	} else {
		g.queue.SetLimits(kubeletsLimits(node()))
	}
	var proving sync.WaitGroup
	defer proving.Wait()
	stop, first := func() {}, true
	config.Watch(ctx, file, dir, func(f *config.File, err error) {
		stop()
		proving.Wait()
		var settings config.Settings
		if err == nil {
			settings, err = f.Resolve(node())
		}
		if err != nil {
			g.settingsError.Store(new(err.Error()))
			log.Error("the settings cannot be used, so the limits stay as they are", "error", err)
		} else {
			var unchanged context.Context
			unchanged, stop = context.WithCancel(ctx)
			limits := g.tighten(settings, first && lastGood == nil)
			proving.Go(func() { g.prove(unchanged, limits) })
		}
		if first {
			first = false
			close(loaded)
		}
	})
	stop()
}

// kubeletsLimits returns those that k, which may be nil, had before the gate's installer lifted them.
func kubeletsLimits(k *kubelet.Kubelet) gateapi.Limits {
	own := kubelet.Defaults()
	if k != nil && !k.OwnConfig().OnGate() {
		own = k.OwnConfig()
	}
	return LimitsOf(config.Pulls{
		SerializeImagePulls: own.SerializeImagePulls, MaxParallelImagePulls: own.MaxParallelImagePulls, RegistryPullQPS: own.RegistryPullQPS, RegistryBurst: own.RegistryBurst,
	})
}

// tighten applies what settings add to the limits in force, or all of them if they are the first ever. It returns their limits.
func (g *Gate) tighten(settings config.Settings, firstEver bool) (limits gateapi.Limits) {
	for _, warning := range settings.Warnings {
		g.options.Log.Warn("settings", "warning", warning)
	}
	if settings.Pulls.Enabled && settings.Mode == config.Enforce {
		limits = LimitsOf(settings.Pulls)
	}
	if firstEver && settings.Pulls.Enabled {
		g.SetLimits(limits)
	} else {
		g.SetLimits(tighter(g.queue.Limits(), limits))
	}
	return limits
}

// prove applies limits whole, and stores them, unless ctx ends within the proving time.
func (g *Gate) prove(ctx context.Context, limits gateapi.Limits) {
	if !notify.Sleep(ctx, provingTime) {
		return
	}
	g.SetLimits(limits)
	g.options.Log.Info("limits set; 0 is none", "parallel", limits.Parallel, "perRegistry", limits.PerRegistry, "qps", limits.QPS)
	if err := save(g.options.StateDir, limitsFile, limits); err != nil {
		g.options.Log.Error("the limits cannot be stored", "error", err)
	}
}

// tighter returns limits that allow only what both a and b do.
func tighter(a, b gateapi.Limits) gateapi.Limits {
	least := func(x, y int) int { return min(cmp.Or(x, y), cmp.Or(y, x)) } // 0 is no limit
	both := gateapi.Limits{
		Parallel: least(a.Parallel, b.Parallel), PerRegistry: least(a.PerRegistry, b.PerRegistry), QPS: least(a.QPS, b.QPS), Burst: least(a.Burst, b.Burst),
		CriticalSlot: a.CriticalSlot && b.CriticalSlot, SlotTimeout: max(a.SlotTimeout, b.SlotTimeout),
	}
	if a.SlotTimeout == 0 || b.SlotTimeout == 0 {
		both.SlotTimeout = 0
	}
	for _, registry := range slices.AppendSeq(slices.Collect(maps.Keys(a.Registries)), maps.Keys(b.Registries)) {
		if both.Registries == nil {
			both.Registries = map[string]int{}
		}
		both.Registries[registry] = least(a.OfRegistry(registry), b.OfRegistry(registry))
	}
	return both
}
