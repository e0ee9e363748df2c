package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"nswatch"
	"nswatch/native"
)

const (
	admitRounds = 31
	// Calls come at a pace. Back to back, thousands of quick ones would hide each that waits.
	callPause = 100 * time.Microsecond
)

// admit times the admission of counted calls while every tenant is listed and resynced, and as many at rest.
func (b *bench) admit() {
	pages, watching := fakeNamespaces(tenants), make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A watch begins once the list before it has been applied.
		if r.URL.Query().Has("watch") {
			watching <- struct{}{}
		}
		pages(w, r)
	}))
	defer server.Close()
	manager := must(native.Open(nswatch.Options{KubeconfigData: fakeKubeconfig(server), IgnoreEnv: true, Logger: slog.New(slog.DiscardHandler)}))
	defer func() { check(manager.Close()) }()
	check(manager.(nswatch.Biller).SetBillingCallback(func(context.Context, []nswatch.BillingEvent) error { return nil }))
	<-watching
	check(manager.(nswatch.Biller).FlushBilling(b.ctx))

	admitter, names, next := manager.(nswatch.CallAdmitter), manager.Snapshot(), 0
	timeCall := func() float64 {
		// A sleep would add the time that the thread takes to wake.
		for due := time.Now().Add(callPause); time.Now().Before(due); {
		}
		next++
		start := time.Now()
		verdict := must(admitter.AdmitCall(b.ctx, nswatch.Call{Tenant: names[next%tenants], Function: "hello"}))
		took := time.Since(start)
		if verdict.ID == 0 {
			log.Panicf("a call was not admitted and counted: %+v", verdict)
		}
		check(admitter.FinishCall(verdict.ID, nswatch.CallResult{Status: http.StatusOK}))
		return float64(took) / float64(time.Microsecond)
	}

	var listing, resting samples
	for range admitRounds {
		listed := make(chan error, 1)
		go func() {
			err := manager.DispatchResync(b.ctx, "")
			<-watching
			listed <- err
		}()
		for len(listed) == 0 {
			listing = append(listing, timeCall())
		}
		check(<-listed)
		for len(resting) < len(listing) {
			resting = append(resting, timeCall())
		}
	}
	if lists := manager.Status().Relists; lists != admitRounds {
		check(fmt.Errorf("the tenants were listed anew %d times, not %d", lists, admitRounds))
	}
	row("p99 of admitting a call during a list of 10,000, beside rest", "us", listing, resting, 99, 2)
}
