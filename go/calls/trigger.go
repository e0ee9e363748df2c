package calls

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"nswatch"
)

// maxRedirects is net/http's own limit.
const maxRedirects = 10

// TriggerClient returns a copy of client for a trigger role's calls to the router.
// Send nothing else with it: its token may call every tenant's functions.
//
// As the chart demands, it adds the role's token, returns a redirect in place of
// following it, and itself answers 403 for a path that could lead to another
// function. It wraps the client's transport, so a signer there keeps working.
func TriggerClient(preparer nswatch.TriggerCallPreparer, client *http.Client) *http.Client {
	guarded := *client
	guarded.Transport = triggerTransport{preparer, client.Transport}
	guarded.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		call, err := preparer.PrepareTriggerCall(next.Context(), via[0].URL.EscapedPath())
		switch {
		case err != nil || !call.FollowsRedirects:
			return http.ErrUseLastResponse
		case client.CheckRedirect != nil:
			return client.CheckRedirect(next, via)
		case len(via) >= maxRedirects:
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}
	return &guarded
}

type triggerTransport struct {
	preparer nswatch.TriggerCallPreparer
	next     http.RoundTripper
}

func (t triggerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	call, err := t.preparer.PrepareTriggerCall(r.Context(), r.URL.EscapedPath())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		if errors.Is(err, nswatch.ErrRefused) {
			return forbidden(r, err.Error()), nil
		}
		return nil, fmt.Errorf("prepare the trigger's call: %w", err)
	}
	// The caller may log its request, or send it again.
	r = r.Clone(r.Context())
	// A Kafka message chooses the other headers.
	removeOurs(r.Header)
	// A redirect may lead anywhere, and the settings can change while it is followed.
	if call.Token != "" && r.Response == nil {
		r.Header.Set(TokenHeader, call.Token)
	}
	if t.next == nil {
		return http.DefaultTransport.RoundTrip(r)
	}
	return t.next.RoundTrip(r)
}

// forbidden is an answer, not an error: Fission logs an answer's body, but repeats
// a call that failed, and from v1.23 does not log why.
func forbidden(r *http.Request, reason string) *http.Response {
	return &http.Response{
		Status: "403 Forbidden", StatusCode: http.StatusForbidden,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}},
		Body:          io.NopCloser(strings.NewReader(reason)),
		ContentLength: int64(len(reason)),
		Request:       r,
	}
}
