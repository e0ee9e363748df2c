package calls_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"nswatch"
	"nswatch/calls"
	"nswatch/internal/testutil"
)

func draining(t *testing.T, drain *calls.Drain, handler http.Handler) *httptest.Server {
	server := unstarted(t, handler)
	drain.Add(server.Config)
	server.Start()
	return server
}

func stop(ctx context.Context, drain *calls.Drain, linger time.Duration) <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- drain.Stop(ctx, linger) }()
	return stopped
}

func TestWhileItLingersAServerAnswersAndSendsClientsAway(t *testing.T) {
	var drain calls.Drain
	router := draining(t, &drain, proxyTo(t, showHeaders))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	stopped := stop(ctx, &drain, time.Hour)
	for sentAway := 0; sentAway < 3; {
		response, err := router.Client().Post(router.URL, "", nil)
		testutil.Check(t, err)
		if bodyOf(t, response); response.Close {
			sentAway++
		}
	}
	_, _, response := send(t, draining(t, &drain, proxyTo(t, echoTwice)), upgrade...)
	if response.StatusCode != 101 || response.Close {
		t.Errorf("an upgrade got %s %v", response.Status, response.Header)
	}
	cancel()
	<-stopped
}

func TestStopWaitsForCallsOnEveryServerThenEndsUpgradedOnes(t *testing.T) {
	var drain calls.Drain
	a, proceed := answering(nswatch.Verdict{ID: 1}, nil), make(chan struct{})
	public := draining(t, &drain, calls.Handler(a, hello, proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-proceed
		_, _ = io.WriteString(w, "whole")
	})))
	internal := draining(t, &drain, calls.Handler(a, hello, proxyTo(t, echoTwice)))
	_, _, slow := send(t, public, "Content-Length: 0")
	send(t, internal, upgrade...)

	stopped := stop(t.Context(), &drain, 0)
	for _, server := range []*httptest.Server{public, internal} {
		for {
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			if err != nil {
				break
			}
			testutil.Check(t, conn.Close())
			time.Sleep(time.Millisecond)
		}
	}
	want(t, "what has ended early", len(stopped)+len(a.finished), 0)
	close(proceed)
	want(t, "the slow answer", bodyOf(t, slow), "whole")
	testutil.Check(t, <-stopped)
	want(t, "the calls counted", len(a.finished), 2)
}

func TestACallThatOutlastsTheDeadlineIsCutOffAndCounted(t *testing.T) {
	var drain calls.Drain
	a := answering(nswatch.Verdict{ID: 1}, nil)
	_, _, endless := send(t, draining(t, &drain, calls.Handler(a, hello, proxyTo(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))), "Content-Length: 0")
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := drain.Stop(ctx, 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Stop returned %v", err)
	}
	want(t, "the calls counted", len(a.finished), 1)
	if _, err := io.ReadAll(endless.Body); err == nil {
		t.Error("the caller takes the answer for whole")
	}
}
