package nri

import (
	"context"
	"errors"

	"github.com/containerd/nri/pkg/api"
)

// NRI before 0.10 closes the connection of a plugin that subscribes to UpdatePodSandbox, and
// does not say why. Neither does it say which NRI it is, and a vendor may name and number its
// runtime as it likes. So the plugin asks for all of its events, and for fewer if that is refused.

// refusalsBeforeFallback tells a refusal from a runtime that stopped at that moment.
const refusalsBeforeFallback = 2

var errRefused = errors.New("the runtime closed the NRI connection on learning the plugin's events; its log says why")

// oldEvents returns those of the plugin's events that every NRI knows.
func oldEvents() (mask api.EventMask) {
	mask.Set(
		api.Event_RUN_POD_SANDBOX, api.Event_STOP_POD_SANDBOX, api.Event_CREATE_CONTAINER, api.Event_START_CONTAINER,
		api.Event_UPDATE_CONTAINER, api.Event_POST_UPDATE_CONTAINER, api.Event_STOP_CONTAINER,
	)
	return mask
}

// negotiate serves one connection, with the most events that the runtime accepts.
func (p *Plugin) negotiate(ctx context.Context) error {
	if p.Stall != nil {
		if err := p.Stall(); err != nil {
			return err
		}
	}
	if p.Name != "" {
		return p.serve(ctx, api.MustParseEventMask("CreateContainer"))
	}
	for range refusalsBeforeFallback {
		if err := p.serve(ctx, 0); !errors.Is(err, errRefused) {
			return err
		}
	}
	return p.serve(ctx, oldEvents())
}

// Configure subscribes to the connection's events.
func (h *hooks) Configure(context.Context, string, string, string) (api.EventMask, error) {
	if h.configured.Store(true); h.Registered != nil {
		h.Registered()
	}
	return h.events, nil
}

// closedBy returns the cause of a connection that the runtime has closed.
func (h *hooks) closedBy() error {
	select {
	case <-h.synchronized:
		return errors.New("the runtime closed the NRI connection")
	default:
	}
	if h.configured.Load() {
		return errRefused
	}
	return errUnfinished
}

var errUnfinished = errors.New("the runtime did not finish the NRI handshake")
