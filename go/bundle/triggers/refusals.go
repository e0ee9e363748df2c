package triggers

import (
	"context"
	"net/http"
	"time"

	"nswatch/calls"
	"nswatch/internal/backoff"
)

const (
	// refusalPatience bounds the tries of a timer's or a watch's call, which nothing else stores.
	refusalPatience = 5 * time.Minute
	// Retry-After has only whole seconds, by which a trigger would not reach its plan's rate.
	firstRefusalPause, longestRefusalPause = 25 * time.Millisecond, 3 * time.Second
)

// patientTransport repeats a call that the router has refused, and so has kept from its function.
type patientTransport struct {
	next http.RoundTripper
	// triesAgain pauses, unless the refusal stands.
	triesAgain func(r *http.Request, status int, began time.Time, pauses *backoff.Backoff) bool
}

func (p patientTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	for began, pauses := time.Now(), backoff.New(firstRefusalPause, longestRefusalPause); ; {
		try := r.Clone(r.Context())
		// A fresh one even at first, since Fission v1.22 repeats a request whose body is used up.
		if r.GetBody != nil {
			var err error
			if try.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := p.next.RoundTrip(try)
		if err != nil || response.Header.Get(calls.RefusedHeader) == "" || r.GetBody == nil && r.Body != nil ||
			!p.triesAgain(r, response.StatusCode, began, pauses) {
			return response, err
		}
		_ = response.Body.Close()
	}
}

// waitsOutRefusal is for a timer or a watch.
func (t *Triggers) waitsOutRefusal(r *http.Request, status int, began time.Time, pauses *backoff.Backoff) bool {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return false
	}
	trigger, isKnown := r.Context().Value(triggerKey{}).(Trigger)
	if time.Since(began) < refusalPatience {
		return pauses.Wait(r.Context(), nil) && (!isKnown || t.serves(trigger))
	}
	if isKnown {
		t.Warn(trigger.Kind, trigger.Object, "CallsSkipped", "the router has refused a call for five minutes, so it is skipped")
	}
	return false
}

// InSession runs the handler of a Kafka message, whose request must go through WithSession.
func (t *Triggers) InSession(session context.Context, message any, handle func()) {
	t.sessions.Store(message, session)
	defer t.sessions.Delete(message)
	handle()
}

type sessionKey struct{}

// WithSession ties a request to the session of its message. It does not end with that session.
func (t *Triggers) WithSession(request *http.Request, message any) *http.Request {
	session, _ := t.sessions.Load(message)
	return request.WithContext(context.WithValue(request.Context(), sessionKey{}, session))
}

// holdsMessage waits out every refusal. If the consumer's session ends first, it panics with
// http.ErrAbortHandler: Fission marks the message and tells the error topic, whatever a call returns.
func holdsMessage(r *http.Request, _ int, _ time.Time, pauses *backoff.Backoff) bool {
	session, inSession := r.Context().Value(sessionKey{}).(context.Context)
	if inSession && !pauses.Wait(session, nil) {
		panic(http.ErrAbortHandler)
	}
	return inSession
}
