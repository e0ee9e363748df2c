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

	"nswatch"
	"nswatch/observe"
)

// publishStatus adds our metrics to Fission's. It also serves them on a port of
// its own, with readiness and status, since most roles have no server.
func (r *Runtime) publishStatus(ctx context.Context, address string) error {
	collectors := []prometheus.Collector{observe.NewCollector(r.manager)}
	if biller, bills := r.manager.(nswatch.Biller); bills && r.config.Role == nswatch.RoleRouter {
		collectors = append(collectors, observe.NewUsageCollector(biller))
	}
	if r.config.Metrics != nil {
		for _, collector := range collectors {
			if err := r.config.Metrics.Register(collector); err != nil {
				return fmt.Errorf("register metrics: %w", err)
			}
		}
	}
	if address == statusOff {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("serve status: %w; set NSWATCH_STATUS_ADDR to a free address, or to off", err)
	}
	server := &http.Server{Handler: r.statusHandler(collectors...), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			r.config.Logger.Error("the status server has stopped", "error", err)
		}
	}()
	return nil
}

func (r *Runtime) statusHandler(collectors ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	manager := observe.Handler(r.manager)

	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.Handle("/healthz", manager)
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, request *http.Request) {
		if !r.manager.Status().Synced {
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
