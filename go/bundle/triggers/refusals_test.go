//go:build cgo

package triggers

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"nswatch"
	"nswatch/bundle/internal/rig"
	"nswatch/calls"
	"nswatch/internal/testutil"
)

// refusingRouter refuses so many calls with a status, and then answers 429 with the call's body, as a function might.
func refusingRouter(t *testing.T, status int, refusals int32) (post func(*Triggers, any) string, tries *atomic.Int32) {
	tries = new(atomic.Int32)
	router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tries.Add(1) <= refusals {
			w.Header().Set(calls.RefusedHeader, "true")
			http.Error(w, "refused", status)
			return
		}
		body, _ := io.ReadAll(r.Body)
		http.Error(w, string(body), http.StatusTooManyRequests)
	}))
	t.Cleanup(router.Close)
	return func(triggers *Triggers, message any) string {
		request, err := http.NewRequest(http.MethodPost, router.URL+"/fission-function/a/f", strings.NewReader("event"))
		testutil.Check(t, err)
		response, err := triggers.Client(http.DefaultClient).Do(triggers.WithSession(request, message))
		testutil.Check(t, err)
		body, err := io.ReadAll(response.Body)
		testutil.Check(t, err)
		return strings.TrimSpace(string(body))
	}, tries
}

func TestATimerWaitsOutOnlyOurOwnPassingRefusals(t *testing.T) {
	r := rig.New(t, nswatch.RoleTimer)
	triggers := New(r.Runtime)
	r.Open(t)
	for status, want := range map[int]struct {
		answer string
		tries  int32
	}{429: {"event", 3}, 503: {"event", 3}, 403: {"refused", 1}} {
		post, tries := refusingRouter(t, status, 2)
		if answer := post(triggers, nil); answer != want.answer || tries.Load() != want.tries {
			t.Errorf("after %d: %q in %d tries, want %v", status, answer, tries.Load(), want)
		}
	}
}

func TestARefusedMessageIsHandledOrElseLeftToTheNextSession(t *testing.T) {
	r := rig.New(t, nswatch.RoleKafka)
	triggers, message := New(r.Runtime), new(int)
	r.Open(t)
	post, _ := refusingRouter(t, http.StatusForbidden, 2)
	triggers.InSession(t.Context(), message, func() {
		if answer := post(triggers, message); answer != "event" {
			t.Errorf("got %q", answer)
		}
	})

	ended, end := context.WithCancel(t.Context())
	end()
	post, _ = refusingRouter(t, http.StatusTooManyRequests, 1)
	defer func() {
		if cause := recover(); cause != any(http.ErrAbortHandler) {
			t.Errorf("the handler went on to mark the message: %v", cause)
		}
	}()
	triggers.InSession(ended, message, func() { post(triggers, message) })
}
