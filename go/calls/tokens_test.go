//go:build cgo

package calls_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"nswatch"
	"nswatch/calls"
	"nswatch/nswatchtest"
)

// recognizing has the core tell our tokens from others.
type recognizing struct {
	*admitter
	nswatch.TokenRecognizer
}

func TestOurTokenIsTakenHoweverItComesAndNoOtherIsTouched(t *testing.T) {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	jwt := func(subject, audience string) string {
		return "e30." + encode(fmt.Sprintf(`{"sub": %q, "aud": [%q]}`, subject, audience)) + ".c2ln"
	}
	const account, protocol = "system:serviceaccount:acme:a", "base64url.bearer.authorization.k8s.io."
	ours, forOthers, ofOthers := jwt(account, "nswatch"), jwt(account, "vault"), jwt("alice", "nswatch")
	core := nswatchtest.New(t, nswatch.Options{})
	for _, c := range []struct{ header, sent, token, left string }{
		{"Authorization", "Bearer " + ours, ours, ""},
		{"Authorization", "bearer  " + ours, ours, ""},
		{"Authorization", "Bearer " + forOthers, "", "Bearer " + forOthers},
		{"Authorization", "Bearer " + ofOthers, "", "Bearer " + ofOthers},
		{"Authorization", "Bearer a.\xff.c", "", "Bearer a.\xff.c"},
		{"Authorization", "Basic YTpi", "", "Basic YTpi"},
		{"Sec-WebSocket-Protocol", protocol + encode(ours) + ", chat, v2", ours, "chat, v2"},
		{"Sec-WebSocket-Protocol", protocol + encode(ours), ours, ""},
		{"Sec-WebSocket-Protocol", "chat, " + protocol + encode(forOthers), "", "chat, " + protocol + encode(forOthers)},
	} {
		a := answering(nswatch.Verdict{}, nil)
		request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/", nil)
		request.Header.Set(c.header, c.sent)
		calls.Handler(recognizing{a, core}, calls.Target{Public: true}, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)
		want(t, "the token of "+c.sent, (<-a.asked).Token, c.token)
		want(t, "what is left of "+c.sent, fmt.Sprint(request.Header.Values(c.header)), "["+c.left+"]")
	}
}
