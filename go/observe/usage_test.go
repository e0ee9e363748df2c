package observe_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"nswatch"
	"nswatch/nswatchtest"
	"nswatch/observe"
)

func TestUsageMetricsCountAdmittedCallsApartFromRefusedOnes(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.Settings(`{"usage": {"enabled": true}}`)
	m.List("a", "b")
	m.Suspend("b")
	for _, status := range []int{200, 204, 502} {
		admitted, err := m.AdmitCall(t.Context(), nswatch.Call{Tenant: "a", Function: "f"})
		_, refusalErr := m.AdmitCall(t.Context(), nswatch.Call{Tenant: "b", Function: "f"})
		if err := errors.Join(err, refusalErr, m.FinishCall(admitted.ID, nswatch.CallResult{Status: status, BytesIn: 1, BytesOut: 10})); err != nil {
			t.Fatal(err)
		}
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(observe.NewCollector(m), observe.NewUsageCollector(m))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	expect(t, metrics, "/", http.StatusOK,
		`nswatch_calls_total{class="2xx",function="f",tenant="a"} 2`+"\n",
		`nswatch_calls_total{class="5xx",function="f",tenant="a"} 1`+"\n",
		`nswatch_call_seconds_total{function="f",tenant="a"} `,
		`nswatch_call_received_bytes_total{function="f",tenant="a"} 3`+"\n",
		`nswatch_call_sent_bytes_total{function="f",tenant="a"} 30`+"\n",
		`nswatch_calls_refused_total{code="403"} 3`+"\n",
		"nswatch_billing_events_queued 0\n", "nswatch_billing_events_delivered_total 0\n", "nswatch_billing_events_dropped_total 0\n")

	if err := m.Close(); err != nil {
		t.Fatal(err)
	}
	expect(t, metrics, "/", http.StatusOK, "nswatch_healthy 0\n")
}
