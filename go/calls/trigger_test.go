package calls_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"nswatch"
	"nswatch/calls"
	"nswatch/internal/testutil"
)

type preparer func(path string) (nswatch.TriggerCall, error)

func (p preparer) PrepareTriggerCall(_ context.Context, path string) (nswatch.TriggerCall, error) {
	return p(path)
}

func always(call nswatch.TriggerCall) preparer {
	return func(string) (nswatch.TriggerCall, error) { return call, nil }
}

// signer changes the request that it is given, as Fission's does.
type signer struct{ http.RoundTripper }

func (s signer) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("X-Signature", "signed")
	return s.RoundTripper.RoundTrip(r)
}

func TestATriggerSendsItsOwnTokenAndNoneFromAMessage(t *testing.T) {
	router := serve(t, http.HandlerFunc(showHeaders))
	for _, token := range []string{"", "the role's"} {
		request, err := http.NewRequest(http.MethodPost, router.URL, strings.NewReader("message"))
		testutil.Check(t, err)
		for _, name := range []string{calls.TokenHeader, calls.CallerHeader, "x_fission_tenant_token"} {
			request.Header.Add(name, "forged")
		}
		client := &http.Client{Transport: signer{router.Client().Transport}}
		response, err := calls.TriggerClient(always(nswatch.TriggerCall{Token: token}), client).Do(request)
		testutil.Check(t, err)
		seen := bodyOf(t, response)
		if strings.Contains(seen, "forged") || !strings.Contains(seen, "signed") || strings.Contains(seen, calls.TokenHeader+": "+token) != (token != "") {
			t.Errorf("with the token %q, the router saw:\n%s", token, seen)
		}
		want(t, "the token in the role's request", request.Header.Get(calls.TokenHeader), "forged")
	}
}

func TestARedirectIsFollowedOnlyIfAllowedAndNeverWithTheToken(t *testing.T) {
	router := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := map[string]string{"/mine": "/theirs", "/loop": "/loop"}[r.URL.Path]; to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		} else {
			showHeaders(w, r)
		}
	}))
	for follows, status := range map[bool]int{false: 302, true: 200} {
		client := calls.TriggerClient(always(nswatch.TriggerCall{Token: "secret", FollowsRedirects: follows}), http.DefaultClient)
		response, err := client.Get(router.URL + "/mine")
		testutil.Check(t, err)
		if seen := bodyOf(t, response); response.StatusCode != status || strings.Contains(seen, "secret") {
			t.Errorf("got %s, want %d:\n%s", response.Status, status, seen)
		}
	}
	_, err := calls.TriggerClient(always(nswatch.TriggerCall{FollowsRedirects: true}), http.DefaultClient).Get(router.URL + "/loop")
	if err == nil || !strings.Contains(err.Error(), "10 redirects") {
		t.Errorf("an endless redirect gave %v", err)
	}
}

func TestACallThatCannotBePreparedIsNotSent(t *testing.T) {
	router := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was sent") }))
	client := calls.TriggerClient(preparer(func(path string) (nswatch.TriggerCall, error) {
		if path == "/early" {
			return nswatch.TriggerCall{}, nswatch.ErrCluster
		}
		return nswatch.TriggerCall{}, fmt.Errorf("%s: %w", path, nswatch.ErrRefused)
	}), router.Client())
	if _, err := client.Get(router.URL + "/early"); !errors.Is(err, nswatch.ErrCluster) {
		t.Errorf("got %v, want an error that the role retries", err)
	}
	response, err := client.Get(router.URL + "/a/%2e%2E/b?c")
	testutil.Check(t, err)
	if body := bodyOf(t, response); response.StatusCode != 403 || !strings.HasPrefix(body, "/a/%2e%2E/b: ") {
		t.Errorf("got %s: %s", response.Status, body)
	}
}
