package agent

import (
	"cmp"
	"context"
	"time"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/release"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/settings"
)

const (
	// A release is looked at often and quietly for releaseGrace, and after that says what holds it up.
	releaseGrace = 10 * time.Second
	releasePoll  = 100 * time.Millisecond
	releaseRetry = time.Second
)

// releaseTracker finds out when the duties have undone their work, and says so. It runs as one of them.
type releaseTracker struct {
	duty.Latest
	*agent
}

func (*releaseTracker) Name() string { return "release" }

// Report adds nothing: readiness says what is left.
func (*releaseTracker) Report(*report.Status) {}

// Status keeps the agent from being ready before the tracker has seen a release.
func (t *releaseTracker) Status() duty.Status {
	status := t.Latest.Status()
	if s := t.settings.Get(); s.Releases() && status.Generation != s.Generation {
		if status.Generation = s.Generation; status.Health != t.releasedHealth(s.Order) {
			status.Health = duty.Starting
		}
	}
	return status
}

func (t *releaseTracker) progress() release.Progress {
	s := t.settings.Get()
	summary := t.duties.Summary()
	if s.HandsBack && summary.Generation == s.Generation {
		return release.Progress{Begun: true, OnHost: summary.Left}
	}
	if s.Mode != config.Release || summary.Generation != s.Generation {
		return release.Progress{}
	}
	progress := release.Progress{Begun: true, Offline: !t.pods.Live(), OnHost: summary.Left, InAPI: summary.LeftInCluster, Notes: summary.Notes}
	if progress.Offline {
		progress.InAPI = []string{"the API server is not reached"}
	}
	return progress
}

func (t *releaseTracker) Run(ctx context.Context) error {
	// since is when the release under order began, or was last seen done. done is true if it was.
	var (
		since time.Time
		order settings.Order
		done  bool
	)
	for ctx.Err() == nil {
		next, s := t.settings.Next(), t.settings.Get()
		if !s.Releases() || s.Order != order {
			since, order, done = time.Time{}, s.Order, false
		}
		health, answers := duty.Healthy, false
		var retry <-chan time.Time
		var progress release.Progress
		if s.Releases() {
			since, progress, retry = cmp.Or(since, time.Now()), t.progress(), time.After(releaseRetry)
			switch {
			case progress.Done():
				if !done {
					t.log.Info("The node is released", "notes", progress.Notes)
				}
				health, answers, since, done = t.releasedHealth(order), true, time.Now(), true
			// Neither new settings nor an outage takes a release back.
			case done && progress.Offline && progress.HostDone():
				health, since = t.releasedHealth(order), time.Now()
			case done && time.Since(since) <= releaseGrace:
				health = t.releasedHealth(order)
			case time.Since(since) > releaseGrace:
				health, answers, done = duty.Health{Reason: "Releasing", Message: progress.Left()}, !progress.Offline, false
			default:
				health, retry = duty.Starting, time.After(releasePoll)
			}
		}
		t.Update(func(status *duty.Status) { status.Generation, status.Health = s.Generation, health })
		if answers {
			t.answer(ctx, progress)
		}
		select {
		case <-ctx.Done():
		case <-next:
		case <-retry:
		}
	}
	return nil
}

// answer tells whoever has asked through the agent's pod.
func (t *releaseTracker) answer(ctx context.Context, progress release.Progress) {
	pod := t.pods.Named(t.opts.pod)
	if !release.Asked(pod) {
		return
	}
	if patch := progress.Answer(pod); patch != nil {
		ctx, cancel := context.WithTimeout(ctx, apiWait)
		defer cancel()
		if err := t.api.PatchPodStatus(ctx, pod.Namespace, pod.Name, patch); err != nil {
			t.log.Warn("Could not answer the order to release the node", "err", err)
		}
	}
}
