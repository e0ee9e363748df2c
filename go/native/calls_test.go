package native_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"nswatch"
	"nswatch/internal/testutil"
	"nswatch/nswatchtest"
)

func withSettings(t *testing.T, settings string) *nswatchtest.Manager {
	m := nswatchtest.New(t, nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
	m.Settings(settings)
	m.List("acme")
	return m
}

func admit(t *testing.T, m *nswatchtest.Manager, call nswatch.Call, status int) nswatch.Verdict {
	t.Helper()
	call.Tenant, call.Function = "acme", "hello"
	verdict, err := m.AdmitCall(t.Context(), call)
	if err != nil || verdict.Status != status || (verdict.Reason == "") != (status == 0) {
		t.Fatalf("got %+v, %v; want the status %d", verdict, err, status)
	}
	return verdict
}

func TestPlanAndSuspensionReachEventsRecordsAndVerdicts(t *testing.T) {
	m := withSettings(t, `{"plans": {"small": {"concurrentCalls": 1}}}`)
	var heard nswatch.NamespaceEvent
	_, err := m.Subscribe("listener", nswatch.Funcs{EventFunc: func(_ context.Context, event nswatch.NamespaceEvent) error {
		heard = event
		return nil
	}})
	testutil.Check(t, err)
	m.SetPlan("acme", "small")
	first := admit(t, m, nswatch.Call{}, 0)
	if refusal := admit(t, m, nswatch.Call{}, 429); refusal.RetryAfter < time.Second {
		t.Errorf("the refusal is %+v", refusal)
	}
	testutil.Check(t, m.FinishCall(first.ID, nswatch.CallResult{Status: 200}))
	if m.FinishCall(first.ID, nswatch.CallResult{Status: 200}) == nil {
		t.Error("a call was finished twice")
	}

	m.Suspend("acme")
	admit(t, m, nswatch.Call{}, 403)
	record, err := m.Record("acme")
	testutil.Check(t, err)
	for _, got := range []nswatch.NamespaceRecord{record, heard.Record} {
		if got.Plan != "small" || !got.Suspended || heard.Type != nswatch.NamespaceEventResynced {
			t.Errorf("after the event %s, the tenant is %+v", heard.Type, got)
		}
	}
	m.Resume("acme")
	admit(t, m, nswatch.Call{}, 0)
}

func TestNoTokenCanRefuseACallThatNeedsNone(t *testing.T) {
	anyone, authenticated := withSettings(t, `{}`), withSettings(t, `{"callers": {"mode": "authenticated"}}`)
	admit(t, authenticated, nswatch.Call{}, 401)
	for _, token := range []string{"", "\xff\xfe", strings.Repeat("é", 1<<20)} {
		admit(t, anyone, nswatch.Call{Token: token}, 0)
		admit(t, authenticated, nswatch.Call{Token: token, Public: true}, 0)
	}
}

func TestRulesReachObjectsAndTriggerCalls(t *testing.T) {
	const outward, trigger = "/fission-function/acme/f/../../other/f", `{"metadata": {"name": "t", "namespace": "acme"},
		"spec": {"functionref": {"type": "name", "name": "f"}, "subpath": "/../../other/f"}}`
	for enforce, settings := range map[bool]string{false: `{}`, true: `{"betweenTenants": {"enforce": true}}`} {
		m := withSettings(t, settings)
		if violations, refused, err := m.CheckObject("TimeTrigger", []byte(trigger)); err != nil || len(violations) != 1 || refused != enforce {
			t.Errorf("with %s: %q, refused %v, %v", settings, violations, refused, err)
		}
		if _, err := m.PrepareTriggerCall(t.Context(), outward); errors.Is(err, nswatch.ErrRefused) != enforce {
			t.Errorf("with %s, a path that leads out gives %v", settings, err)
		}
		if call, err := m.PrepareTriggerCall(t.Context(), "/fission-function/acme/f"); err != nil || call != (nswatch.TriggerCall{FollowsRedirects: !enforce}) {
			t.Errorf("with %s: %+v, %v", settings, call, err)
		}
	}
}

func TestTheBillingCallbackGetsEveryEventThoughItFails(t *testing.T) {
	m := withSettings(t, `{"plans": {"small": {}}}`)
	failures := []func(){func() { panic("on purpose") }, runtime.Goexit, func() {}}
	var failed, stored []nswatch.BillingEvent
	store := func(_ context.Context, batch []nswatch.BillingEvent) error {
		if len(failures) == 0 {
			stored = append(stored, batch...)
			return nil
		}
		fail := failures[0]
		failed, failures = append(failed, batch[0]), failures[1:]
		fail()
		return errors.New("not now")
	}
	testutil.Check(t, m.SetBillingCallback(store))
	if m.SetBillingCallback(store) == nil || m.SetBillingCallback(nil) == nil {
		t.Error("a second callback was taken")
	}

	m.SetPlan("acme", "small")
	for _, status := range []int{101, 200, 200, 302, 404, 500} {
		testutil.Check(t, m.FinishCall(admit(t, m, nswatch.Call{}, 0).ID, nswatch.CallResult{Status: status, BytesIn: 1, BytesOut: 10}))
	}
	m.Suspend("acme")
	admit(t, m, nswatch.Call{}, 403)
	m.Resume("acme")
	m.Unlabel("acme")
	testutil.Check(t, m.FlushBilling(t.Context()))

	byType := map[nswatch.BillingEventType]nswatch.BillingData{}
	for _, event := range stored {
		if byType[event.Type] = event.Data; event.ID == "" || event.Subject != event.Data.UID || event.Time.IsZero() || event.Data.UID == "" {
			t.Errorf("incomplete: %+v", event)
		}
	}
	if len(failed) != 3 || failed[0] != stored[0] || failed[2] != stored[0] {
		t.Errorf("it failed on %+v, then stored %+v", failed, stored[0])
	}
	used := byType[nswatch.BillingUsage]
	want := nswatch.BillingData{
		Tenant: "acme", UID: used.UID, Plan: "small", Function: "hello", Start: used.Start, End: used.End, DurationMs: used.DurationMs,
		Calls: 6, Calls1xx: 1, Calls2xx: 2, Calls3xx: 1, Calls4xx: 1, Calls5xx: 1, BytesIn: 6, BytesOut: 60,
	}
	if used != want || used.Start.IsZero() || used.End.Before(used.Start) || len(byType) != 6 || !byType[nswatch.BillingJoined].Listed ||
		byType[nswatch.BillingPlanChanged].Plan != "small" || !byType[nswatch.BillingSuspended].Suspended ||
		byType[nswatch.BillingResumed].Tenant != "acme" || byType[nswatch.BillingLeft].Reason != nswatch.ReasonUnlabelled {
		t.Errorf("the events are %+v", byType)
	}
	if usage, err := m.Usage(); err != nil || usage.EventsDelivered != uint64(len(stored)) || !reflect.DeepEqual(usage.Refusals, map[string]uint64{"403": 1}) {
		t.Errorf("the usage is %+v, %v", usage, err)
	}
}

func TestAStuckBillingCallbackHoldsUpNoCallAndEndsWithTheManager(t *testing.T) {
	m, entered := withSettings(t, `{}`), make(chan struct{}, 1)
	testutil.Check(t, m.SetBillingCallback(func(ctx context.Context, _ []nswatch.BillingEvent) error {
		entered <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := m.FlushBilling(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the flush returned %v", err)
	}
	<-entered
	testutil.Check(t, m.FinishCall(admit(t, m, nswatch.Call{}, 0).ID, nswatch.CallResult{Status: 200}))
	testutil.Check(t, m.Close())
	<-m.Done()
	if _, err := m.AdmitCall(t.Context(), nswatch.Call{Tenant: "acme", Function: "hello"}); !errors.Is(err, nswatch.ErrClosed) {
		t.Errorf("a closed manager answers %v", err)
	}
}
