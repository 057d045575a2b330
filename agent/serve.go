package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"stowage.dev/stowage/internal/config"
	"stowage.dev/stowage/internal/duty"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/report/control"
)

// scrapeTimeout is above Prometheus's default of 10 s.
const scrapeTimeout = 20 * time.Second

func (a *agent) serveProbes(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.opts.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	server := &http.Server{Handler: a.probes(), WriteTimeout: scrapeTimeout + 10*time.Second, MaxHeaderBytes: 16 << 10}
	a.running.Go(func() { a.serve(ctx, listener, server) })
	return nil
}

// probes answers only GET and HEAD. It is open to the network, so it names no pod or image.
func (a *agent) probes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		a.grants.Pinning() // hangs, and so fails the probe, if hooks would hang
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if health := a.duties.Summary().Health; !health.Ready {
			http.Error(w, health.Reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.metrics, promhttp.HandlerOpts{
		MaxRequestsInFlight: 4, Timeout: scrapeTimeout,
		DisableCompression: true, // a compressor takes a mebibyte
		// One collector's fault must not hide the other duties.
		ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
	}))
	return mux
}

func (a *agent) serveControl(ctx context.Context, routes *http.ServeMux) error {
	listener, err := control.Listen(ctx, filepath.Join(a.opts.RunDir, control.SocketName))
	if err != nil {
		return err
	}
	control.Handle(routes, report.StatusRoute, func(context.Context) (report.Status, error) { return a.report(), nil })
	control.Handle(routes, report.ConfigRoute, func(context.Context) (config.Kept, error) { return a.settings.Get().File.Keep(), nil })
	if a.opts.Profiling {
		routes.HandleFunc("GET /debug/pprof/", pprof.Index)
		routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	a.running.Go(func() { a.serve(ctx, listener, &http.Server{Handler: routes}) })
	return nil
}

func (a *agent) serve(ctx context.Context, listener net.Listener, server *http.Server) {
	server.ReadTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		a.log.Error("A listener failed", "address", listener.Addr().String(), "err", err)
	}
}

func (a *agent) report() report.Status {
	status := report.Status{Node: a.opts.NodeName, Version: a.opts.Version}
	for _, d := range a.duties.Duties() {
		if d != duty.Duty(a.status) {
			d.Report(&status)
		}
	}
	summary := a.duties.Summary()
	if a.status != nil { // last, so that the features are no older than the readiness
		a.status.Report(&status)
	}
	status.Ready, status.Reason, status.Message = summary.Health.Ready, summary.Health.Reason, summary.Health.Message
	if status.Mode == string(config.Observe) {
		status.WouldDo = summary.Would
	}
	return status
}
