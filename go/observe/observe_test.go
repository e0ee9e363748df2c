package observe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nswatch"
	"nswatch/nswatchtest"
	"nswatch/observe"
)

func expect(t *testing.T, handler http.Handler, path string, code int, texts ...string) string {
	t.Helper()
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	body := response.Body.String()
	if response.Code != code {
		t.Errorf("GET %s = %d %q, want %d", path, response.Code, body, code)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			t.Errorf("GET %s lacks %q:\n%s", path, text, body)
		}
	}
	return body
}

func TestMetricsFollowTheManager(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	_, err := m.Subscribe("router", nswatch.Funcs{AddFunc: func(_ context.Context, record nswatch.NamespaceRecord) error {
		if record.Name == "bad" {
			return nswatch.Final(errors.New("no"))
		}
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(observe.NewCollector(m))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	expect(t, metrics, "/", http.StatusOK, "nswatch_synced 0\n", `nswatch_tenants{phase="active"} 0`)

	m.List("a", "b", "bad")
	m.List("a", "b", "bad")
	m.Outage("gone")
	expect(t, metrics, "/", http.StatusOK,
		"nswatch_synced 1\n",
		"nswatch_healthy 0\n",
		"nswatch_relists_total 1\n",
		"nswatch_watch_staleness_seconds ",
		`nswatch_tenants{phase="active"} 2`,
		`nswatch_tenants{phase="failed"} 1`,
		`nswatch_delivery_failures_total{subscriber="router"} 1`,
		`nswatch_delivery_duration_seconds_count{subscriber="router"} 2`,
		`nswatch_delivery_duration_seconds_bucket{subscriber="router",le="0.`,
		`nswatch_deliveries{state="stuck",subscriber="router"} 0`)

	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, metrics, "/", http.StatusOK, "nswatch_healthy 0\n")
}

func TestReadinessOutlastsAnOutageButNotTheManager(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	handler := observe.Handler(m)
	expect(t, handler, "/readyz", http.StatusServiceUnavailable, "not synced")

	m.List("a")
	expect(t, handler, "/readyz", http.StatusOK)
	expect(t, handler, "/nswatch/healthz", http.StatusOK)

	m.Outage("connection refused")
	expect(t, handler, "/readyz", http.StatusOK)
	expect(t, handler, "/healthz", http.StatusServiceUnavailable, "connection refused")

	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
	<-m.Done()
	expect(t, handler, "/readyz", http.StatusServiceUnavailable, "closed")
}

// panicking answers a wait as a manager does once its core has panicked.
type panicking struct {
	nswatch.NamespaceManager
	err error
}

func (p *panicking) WaitSynced(context.Context) error { return p.err }

func TestReadinessEndsWithAPanicInTheCore(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.List("a")
	core := &panicking{NamespaceManager: m}
	handler := observe.Handler(core)
	expect(t, handler, "/readyz", http.StatusOK)
	core.err = nswatch.ErrPanic
	expect(t, handler, "/readyz", http.StatusServiceUnavailable, "panicked")
}

func TestReadinessWaitsForTheFirstDeliveriesOnly(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.List("first")
	proceed := make(chan struct{})
	_, err := m.Subscribe("slow", nswatch.Funcs{AddFunc: func(ctx context.Context, _ nswatch.NamespaceRecord) error {
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	handler := observe.Handler(m)
	expect(t, handler, "/readyz", http.StatusServiceUnavailable, "not yet heard")

	proceed <- struct{}{}
	if err := m.WaitSettled(t.Context()); err != nil {
		t.Fatal(err)
	}
	expect(t, handler, "/readyz", http.StatusOK)

	if _, err := m.AddNamespace("later"); err != nil {
		t.Fatal(err)
	}
	expect(t, handler, "/readyz", http.StatusOK)
}

func TestStatusIsJSON(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.List("a")
	var status nswatch.Status
	if err := json.Unmarshal([]byte(expect(t, observe.Handler(m), "/status", http.StatusOK)), &status); err != nil {
		t.Fatal(err)
	}
	if !status.Synced || status.Tenants[nswatch.NamespacePhaseActive] != 1 {
		t.Errorf("status = %+v", status)
	}
}

func TestOtherRequestsAreRefused(t *testing.T) {
	handler := observe.Handler(nswatchtest.New(t, nswatch.Options{}))
	expect(t, handler, "/", http.StatusNotFound, "readyz")
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/status", nil))
	if response.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST = %d", response.Code)
	}
}
