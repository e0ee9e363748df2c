//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/e2e/load"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const (
	usageType     = "io.fission.nswatch.usage"
	resourcesType = "io.fission.nswatch.resources"
	tenantType    = "io.fission.nswatch.tenant."
)

type usage struct {
	Calls, Calls2xx, Calls4xx, Calls5xx int
	BytesIn, BytesOut                   int
	DurationMs                          float64
}

type event struct {
	SpecVersion, ID, Source, Type, Subject string
	Time                                   time.Time
	Data                                   struct {
		usage
		resources
		Tenant, UID, Plan, Function, Environment, Kind string
		Listed                                         bool
	}
}

func (w *world) uid(t *testing.T, tenant string) string {
	return string(testutil.Must(w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))(t).UID)
}

// eventsOf returns what the receiver has of a namespace, once for each id, and the number of repeats.
func eventsOf(t *testing.T, uid string) (events []event, repeats int) {
	t.Helper()
	var all []event
	r := get(receiverURL + "/events?uid=" + uid)
	testutil.Check(t, errors.Join(r.want(http.StatusOK), json.Unmarshal([]byte(r.body), &all)))
	first := map[string]event{}
	for _, e := range all {
		testutil.Check(t, unless(e.SpecVersion == "1.0" && e.ID != "" && e.Source == "nswatch" && e.Subject == uid && !e.Time.IsZero(), "a malformed event: %+v", e))
		if earlier, ok := first[e.ID]; ok {
			testutil.Check(t, unless(earlier.Type == e.Type && earlier.Data.usage == e.Data.usage && earlier.Data.resources == e.Data.resources, "one id has two events: %+v and %+v", earlier, e))
			repeats++
			continue
		}
		first[e.ID], events = e, append(events, e)
	}
	return events, repeats
}

func usageOf(t *testing.T, uid, function string) (sum usage) {
	t.Helper()
	events, _ := eventsOf(t, uid)
	for _, e := range events {
		if u := e.Data; e.Type == usageType && u.Function == function {
			sum = usage{sum.Calls + u.Calls, sum.Calls2xx + u.Calls2xx, sum.Calls4xx + u.Calls4xx, sum.Calls5xx + u.Calls5xx,
				sum.BytesIn + u.BytesIn, sum.BytesOut + u.BytesOut, sum.DurationMs + u.DurationMs}
		}
	}
	return sum
}

// awaitUsage requires exactly so many calls, once there are at least that many.
func awaitUsage(t *testing.T, uid, function string, calls int) (sum usage) {
	t.Helper()
	patiently(t, "the records", func() error {
		sum = usageOf(t, uid, function)
		return unless(sum.Calls >= calls, "they have %+v, want %d calls", sum, calls)
	})
	testutil.Check(t, unless(sum.Calls == calls, "the records have %+v, want %d calls", sum, calls))
	return sum
}

// lifeOf returns the events of a tenant's life, in their order.
func lifeOf(t *testing.T, uid string) []event {
	events, _ := eventsOf(t, uid)
	slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
	return slices.DeleteFunc(events, func(e event) bool { return !strings.HasPrefix(e.Type, tenantType) || e.Data.Listed })
}

func awaitLife(t *testing.T, uid string, want ...string) {
	t.Helper()
	eventually(t, "the tenant's events", func() error {
		var types []string
		for _, e := range lifeOf(t, uid) {
			types = append(types, strings.TrimPrefix(e.Type, tenantType))
		}
		return unless(slices.Equal(types, want), "they are %q, want %q", types, want)
	})
}

// setReceiver picks a mode of runtime/receiver.go, until the test ends.
func setReceiver(t *testing.T, mode string) {
	testutil.Check(t, send(http.MethodPut, receiverURL+"/mode/"+mode).want(http.StatusOK))
	t.Cleanup(func() { testutil.Check(t, send(http.MethodPut, receiverURL+"/mode/accept").want(http.StatusOK)) })
}

func (w *world) billing(t *testing.T) {
	w.tenants(t, "payer")
	testutil.Check(t, errors.Join(w.createHello("payer"), w.createFunction("payer", "billed", "poolmgr", fromCode)))
	payer, uid := w.customer(t, "payer"), w.uid(t, "payer")
	w.setPlan(t, payer.name, "large")
	const route = "payer/billed"
	// callMany makes 20 calls, and returns how many the function has had in all.
	callMany := func(t *testing.T) int {
		testutil.Check(t, payer.load(load.Plan{URL: routerURL + "/" + route, Token: payer.token, Workers: 1, Calls: 20}).Only(http.StatusOK))
		return w.routed(t, payer.name, "billed")
	}

	t.Run("RecordsAndMetricsAreExact", func(t *testing.T) {
		want := usage{Calls: 4, Calls2xx: 2, Calls4xx: 1, Calls5xx: 1, BytesIn: 4000}
		began := time.Now()
		for query, status := range map[string]int{"": 200, "?sleep=1s": 200, "?status=404": 404, "?status=500": 500} {
			r := sendBody(payer.Client, http.MethodGet, routerURL+"/"+route+query, strings.Repeat("x", 1000), []string{tokenHeader, payer.token})
			testutil.Check(t, r.want(status))
			want.BytesOut += len(r.body)
		}
		took, got := time.Since(began), awaitUsage(t, uid, "billed", want.Calls)
		testutil.Check(t, unless(1000 <= got.DurationMs && got.DurationMs <= 1000*took.Seconds(), "calls of %v in all are billed as %v ms", took, got.DurationMs))
		want.DurationMs = got.DurationMs
		testutil.Check(t, unless(got == want, "the records have %+v, want %+v", got, want))
		events, _ := eventsOf(t, uid)
		testutil.Check(t, unless(!slices.ContainsFunc(events, func(e event) bool {
			return e.Type == usageType && e.Data.Function == "billed" && e.Data.Plan != "large"
		}), "a record lacks the plan: %+v", events))
		for name, want := range map[string]int{"nswatch_calls_total": want.Calls, "nswatch_call_received_bytes_total": want.BytesIn, "nswatch_call_sent_bytes_total": want.BytesOut} {
			got := w.routerMetric(t, name, `function="billed",tenant="payer"`)
			testutil.Check(t, unless(got == want, "%s is %d, want %d", name, got, want))
		}
	})
	t.Run("SilentReceiverHoldsNoCall", func(t *testing.T) {
		setReceiver(t, "hang")
		callMany(t)
		eventually(t, "a batch to be under way", func() error {
			return unless(w.routerMetric(t, "nswatch_billing_events_queued", "") > 0, "none is queued")
		})
		calls := callMany(t)
		testutil.Check(t, unless(usageOf(t, uid, "billed").Calls < calls, "the receiver has stored them"))
		setReceiver(t, "accept")
		awaitUsage(t, uid, "billed", calls)
	})
	t.Run("RefusedBatchComesAgainWithItsIds", func(t *testing.T) {
		_, before := eventsOf(t, uid)
		setReceiver(t, "refuse")
		calls := callMany(t)
		patiently(t, "a repeat", func() error {
			_, repeats := eventsOf(t, uid)
			return unless(repeats > before, "there is none")
		})
		setReceiver(t, "accept")
		awaitUsage(t, uid, "billed", calls)
	})
	t.Run("ARefusedEventHoldsUpNoOther", func(t *testing.T) {
		setReceiver(t, "picky")
		testutil.Check(t, w.createFunction(payer.name, "poison", "poolmgr", fromCode))
		eventually(t, "its route", func() error { return payer.call("payer/poison", payer.token).from("payer/poison") })
		w.awaitFinding(t, "billing-refused")
		awaitUsage(t, uid, "billed", callMany(t))
		setReceiver(t, "accept")
		testutil.Check(t, w.Nswatch("billing", "--resend").Want(0, "HTTP 400", `"function":"poison"`))
		awaitUsage(t, uid, "poison", 1)
	})
	t.Run("AHangUpInAColdStartIsNoFaultOfOurs", func(t *testing.T) {
		testutil.Check(t, errors.Join(w.create(payer.name, "environments", "never", "spec: {version: 3, poolsize: 1, runtime: {image: local.test/missing:1}}"),
			w.createFunction(payer.name, "cold", "poolmgr", strings.Replace(fromCode, "name: env", "name: never", 1))))
		eventually(t, "its route", func() error { return payer.call("payer/cold", "").want(http.StatusUnauthorized) })
		r := sendBy(&http.Client{Timeout: time.Second}, http.MethodGet, routerURL+"/payer/cold", tokenHeader, payer.token)
		got := awaitUsage(t, uid, "cold", 1)
		testutil.Check(t, unless(r.err != nil && got.Calls4xx == 1 && got.BytesOut == 0, "the answer %d is billed as %+v", r.status, got))
		w.kubectlIn(t, payer.name, "", "delete", "function/cold", "httptrigger/cold", "environment/never")
	})
	t.Run("EndingRouterFinishesAndBillsItsCall", func(t *testing.T) {
		// With this interval, only the flush at the end can deliver the record.
		w.installForStrangers(t, "--set", "usage.intervalSeconds=3600")
		before := usageOf(t, uid, "hello").Calls
		slow := meanwhile(func() response { return payer.callOwn("?sleep=8s") })
		w.awaitSleeping(t, payer, 1)
		testutil.Check(t, w.Client.CoreV1().Pods(cluster.FissionNamespace).Delete(t.Context(), w.role(t, "router").Name, metav1.DeleteOptions{}))
		testutil.Check(t, slow().from(payer.hello))
		awaitUsage(t, uid, "hello", before+1)
		w.awaitRoles(t)
	})
	t.Run("TenantsLifeIsReported", func(t *testing.T) {
		testutil.Check(t, w.Unlabel(t.Context(), payer.name))
		awaitLife(t, uid, "joined", "plan-changed", "left")
	})
}

// routed is a function's own count of the calls that the router has let through.
func (w *world) routed(t *testing.T, tenant, function string) (calls int) {
	for _, r := range w.states(t, tenant, function) {
		calls += r.Routed
	}
	return calls
}
