package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"nswatch"
)

// settleWait is well under the second that the kubelet gives a probe.
const settleWait = 200 * time.Millisecond

type handler struct {
	manager nswatch.NamespaceManager
	settled atomic.Bool
}

// Handler answers by the last element of the path, so it can be mounted anywhere:
//
//	readyz   200 once the subscribers have heard of the first list's tenants, else 503
//	healthz  200 while every watch is alive, else 503 with the cause
//	status   nswatch.Status as JSON
//
// Readiness outlasts an outage of the API server, since known tenants are still
// served; it ends when the manager closes or its core panics. healthz is for
// alerts: as a liveness probe it would restart every role during an outage. status
// can name tenants, so keep it off a port that tenants reach.
func Handler(manager nswatch.NamespaceManager) http.Handler {
	return &handler{manager: manager}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	switch path.Base(r.URL.Path) {
	case "readyz":
		answerProbe(w, h.whyNotReady(r.Context()))
	case "healthz":
		answerProbe(w, whyNotHealthy(h.manager.Status()))
	case "status":
		w.Header().Set("Content-Type", "application/json")
		// The only failure is a client that has gone.
		_ = json.NewEncoder(w).Encode(h.manager.Status())
	default:
		http.Error(w, "not found: ask for readyz, healthz or status", http.StatusNotFound)
	}
}

func (h *handler) whyNotReady(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	// This fails too once the manager has closed, or its core has panicked.
	if err := h.manager.WaitSynced(ctx); err != nil {
		return err.Error()
	}
	if h.settled.Load() {
		return ""
	}
	if err := h.manager.WaitSettled(ctx); err != nil {
		return fmt.Sprintf("subscribers have not yet heard of every tenant: %v", err)
	}
	h.settled.Store(true)
	return ""
}

func whyNotHealthy(status nswatch.Status) string {
	if status.Healthy {
		return ""
	}
	return strings.TrimSuffix("not healthy: "+status.Error, ": ")
}

func answerProbe(w http.ResponseWriter, problem string) {
	if problem != "" {
		http.Error(w, problem, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
