package bundle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nswatch/observe"
)

// PublishStatus adds our metrics to Fission's. It also serves them on a port of
// its own, with readiness and status, since most roles have no server. Start calls it.
func (r *Runtime) PublishStatus() error {
	collectors := []prometheus.Collector{observe.NewCollector(r.Manager), r.warnings.counts}
	for _, hooks := range r.hooks {
		collectors = append(collectors, hooks.Collectors...)
	}
	if r.Metrics != nil {
		for _, collector := range collectors {
			if err := r.Metrics.Register(collector); err != nil {
				return fmt.Errorf("register metrics: %w", err)
			}
		}
	}
	if r.statusAddr == statusOff {
		return nil
	}
	listener, err := net.Listen("tcp", r.statusAddr)
	if err != nil {
		return fmt.Errorf("serve status: %w; set NSWATCH_STATUS_ADDR to a free address, or to off", err)
	}
	server := &http.Server{Handler: r.statusHandler(collectors...), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(r.Context, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			r.Logger.Error("the status server has stopped", "error", err)
		}
	}()
	return nil
}

func (r *Runtime) statusHandler(collectors ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	manager := observe.Handler(r.Manager)

	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("/healthz", manager)
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, request *http.Request) {
		if !r.Manager.Status().Synced || r.Tenants == nil {
			manager.ServeHTTP(w, request) // Its own answer says more.
		} else if err := r.whyNotStarted(request.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok")
		}
	})
	mux.HandleFunc("/status", func(w http.ResponseWriter, request *http.Request) {
		if peer, err := netip.ParseAddrPort(request.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			http.Error(w, "status names tenants, so it answers only loopback: use kubectl port-forward", http.StatusForbidden)
			return
		}
		manager.ServeHTTP(w, request)
	})
	return mux
}
