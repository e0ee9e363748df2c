package calls_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"nswatch"
	"nswatch/calls"
	"nswatch/internal/testutil"
)

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %+v, want %+v", what, got, wanted)
	}
}

// admitter gives one answer, and passes on what it is asked and told.
type admitter struct {
	verdict  nswatch.Verdict
	err      error
	asked    chan nswatch.Call
	finished chan nswatch.CallResult
}

func answering(verdict nswatch.Verdict, err error) *admitter {
	return &admitter{verdict, err, make(chan nswatch.Call, 10), make(chan nswatch.CallResult, 10)}
}

func (a *admitter) AdmitCall(_ context.Context, call nswatch.Call) (nswatch.Verdict, error) {
	a.asked <- call
	return a.verdict, a.err
}

func (a *admitter) FinishCall(_ uint64, result nswatch.CallResult) error {
	a.finished <- result
	return nil
}

var (
	hello = calls.Target{Tenant: "acme", Function: "hello"}
	quiet = log.New(io.Discard, "", 0)
)

func unstarted(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = quiet
	t.Cleanup(server.Close)
	return server
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := unstarted(t, handler)
	server.Start()
	return server
}

// proxyTo stands for Fission's router, which is a ReverseProxy with a Director.
func proxyTo(t *testing.T, function http.HandlerFunc) http.Handler {
	address, err := url.Parse(serve(t, function).URL)
	testutil.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.ErrorLog = quiet
	return proxy
}

// send writes a request as it is, since a client would tidy its headers.
func send(t *testing.T, server *httptest.Server, lines ...string) (net.Conn, *bufio.Reader, *http.Response) {
	t.Helper()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	testutil.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testutil.Check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: router\r\n"+strings.Join(lines, "\r\n")+"\r\n\r\n")
	testutil.Check(t, err)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	testutil.Check(t, err)
	return conn, reader, response
}

func bodyOf(t *testing.T, response *http.Response) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	testutil.Check(t, errors.Join(err, response.Body.Close()))
	return string(body)
}

func showHeaders(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = r.Header.Write(w), r.Trailer.Write(w)
}

func TestTheFunctionSeesTheCallerAndNoTokenOrForgery(t *testing.T) {
	buffering := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			next.ServeHTTP(w, r)
		})
	}
	for _, verdict := range []nswatch.Verdict{{}, {Caller: "alice"}, {Caller: "alice", ID: 1}} {
		a := answering(verdict, nil)
		proxied := calls.Handler(a, hello, proxyTo(t, showHeaders))
		for name, router := range map[string]http.Handler{
			"behind a proxy":               proxied,
			"after a verifier of the body": buffering(proxied),
			"in the same process":          calls.Handler(a, hello, http.HandlerFunc(showHeaders)),
		} {
			_, _, response := send(t, serve(t, router),
				"x-fission-tenant-token: secret", "X_Fission_Tenant_Token: secret",
				"X-Fission-Tenant-Caller: forged", "x_fission.tenant-CALLER: forged", "X-Fission-Tenant-Callers: kept",
				"Connection: keep-alive", "Connection: X-Other, x-fission-tenant-caller",
				"Trailer: X-Sum, X-Fission-Tenant-Caller", "Transfer-Encoding: chunked", "",
				"1", "a", "0", "X-Sum: 1", "X-Fission-Tenant-Caller: forged", "X-Fission-Tenant-Token: secret")
			seen := bodyOf(t, response)
			if strings.Contains(seen, "secret") || strings.Contains(seen, "forged") || !strings.Contains(seen, "kept") ||
				strings.Contains(seen, calls.CallerHeader+": alice") != (verdict.Caller != "") {
				t.Errorf("%s, with %+v, the function saw:\n%s", name, verdict, seen)
			}
			want(t, "the call", <-a.asked, nswatch.Call{Tenant: "acme", Function: "hello", Token: "secret"})
		}
	}
}

func TestARefusedCallGoesNoFurther(t *testing.T) {
	for answer, a := range map[string]*admitter{
		"401 [] [X-Fission-Tenant-Token Bearer] who?": answering(nswatch.Verdict{Status: 401, Reason: "who?"}, nil),
		"429 [3] [] slow down":                        answering(nswatch.Verdict{Status: 429, Reason: "slow down", RetryAfter: 3 * time.Second}, nil),
		"503 [1] [] the router cannot tell":           answering(nswatch.Verdict{}, errors.New("10.0.0.1 is down")),
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set(calls.TokenHeader, "secret")
		calls.Handler(a, hello, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was called") })).ServeHTTP(w, r)
		got := fmt.Sprintf("%d %v %v %s", w.Code, w.Header().Values("Retry-After"), w.Header().Values("WWW-Authenticate"), w.Body)
		if !strings.HasPrefix(got, answer) || len(a.finished)+len(r.Header) > 0 {
			t.Errorf("got %q, want %q; the request has %v, and %d were counted", got, answer, r.Header, len(a.finished))
		}
	}
}

func TestACallIsCountedHoweverItEnds(t *testing.T) {
	for name, c := range map[string]struct {
		next http.Handler
		want nswatch.CallResult
	}{
		"an answer after a hint": {proxyTo(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusTeapot)
			_, _ = io.WriteString(w, "tea")
		}), nswatch.CallResult{Status: 418, BytesIn: 5, BytesOut: 3}},
		"an answer that breaks off": {proxyTo(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(w, r.Body)
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}), nswatch.CallResult{Status: 200, BytesIn: 5, BytesOut: 5}},
		"no answer": {http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), nswatch.CallResult{Status: 200}},
		"a panic":   {http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("oh") }), nswatch.CallResult{Status: 500}},
	} {
		a := answering(nswatch.Verdict{ID: 1}, nil)
		router := serve(t, calls.Handler(a, hello, c.next))
		if response, err := router.Client().Post(router.URL, "", strings.NewReader("12345")); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			testutil.Check(t, response.Body.Close())
		}
		want(t, name, <-a.finished, c.want)
	}
}

func TestAStreamPassesAsItIsWrittenAndIsCountedWhenTheCallerLeaves(t *testing.T) {
	a := answering(nswatch.Verdict{ID: 1}, nil)
	conn, _, response := send(t, serve(t, calls.Handler(a, hello, proxyTo(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))), "Content-Length: 0")
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	testutil.Check(t, errors.Join(err, conn.Close()))
	want(t, "the first line", line, "first\n")
	want(t, "the result", <-a.finished, nswatch.CallResult{Status: 200, BytesOut: 6})
}

var upgrade = []string{"Connection: Upgrade, X-Fission-Tenant-Caller", "Upgrade: echo"}

// echoTwice upgrades the connection, and answers one line.
func echoTwice(w http.ResponseWriter, _ *http.Request) {
	conn, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	heard, _ := buffers.ReadString('\n')
	_, _ = io.WriteString(conn, heard+heard)
	_ = conn.Close()
}

func TestAnUpgradedConnectionWorksAndIsCounted(t *testing.T) {
	a := answering(nswatch.Verdict{ID: 1}, nil)
	conn, reader, response := send(t, serve(t, calls.Handler(a, hello, proxyTo(t, echoTwice))), upgrade...)
	want(t, "the status", response.StatusCode, 101)
	_, err := io.WriteString(conn, "hi\n")
	testutil.Check(t, err)
	heard, err := io.ReadAll(reader)
	testutil.Check(t, errors.Join(err, conn.Close()))
	want(t, "the echo", string(heard), "hi\nhi\n")
	want(t, "the result", <-a.finished, nswatch.CallResult{Status: 101, BytesIn: 3, BytesOut: 6})
}

func TestACallerThatLeftIsBilledNoAnswer(t *testing.T) {
	for _, writes := range []bool{true, false} {
		a := answering(nswatch.Verdict{ID: 1}, nil)
		ctx, hangUp := context.WithCancel(t.Context())
		calls.Handler(a, hello, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if hangUp(); writes {
				http.Error(w, "error sending request to function", http.StatusInternalServerError)
			}
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		want(t, "the result", <-a.finished, nswatch.CallResult{Status: 499})
	}
}

func TestOnlyARefusalIsMarkedAsOne(t *testing.T) {
	for verdict, mark := range map[nswatch.Verdict]string{{ID: 1}: "", {Status: 429}: "true"} {
		answer := httptest.NewRecorder()
		calls.Handler(answering(verdict, nil), hello, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(calls.RefusedHeader, "passed on")
			w.WriteHeader(http.StatusTooManyRequests)
		})).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
		want(t, "the mark", answer.Result().Header.Get(calls.RefusedHeader), mark)
	}
}
