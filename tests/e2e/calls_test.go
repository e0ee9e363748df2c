//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	routerURL    = "http://router.fission"
	tokenHeader  = "X-Fission-Tenant-Token"
	callerHeader = "X-Fission-Tenant-Caller"
)

// reply is what a function answers: see runtime/main.go.
type reply struct {
	Function, Pod, Code, Mounted string
	Heard                        map[string]int
	Headers                      http.Header
	Routed, Sleeping             int
	Triggered                    map[string]http.Header
}

type response struct {
	status int
	header http.Header
	body   string
	err    error
	reply
}

// Each call makes a new connection, as a new caller would.
var client = &http.Client{Timeout: patience, CheckRedirect: followNone, Transport: &http.Transport{
	DisableKeepAlives: true,
	DialContext:       (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
}}

func followNone(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

func get(url string) response { return send(http.MethodGet, url) }

func send(method, url string) response { return sendBy(client, method, url) }

// sendBy takes headers as pairs of a name, which is sent as it is spelled, and a value. It leaves out an empty one.
func sendBy(client *http.Client, method, url string, headers ...string) response {
	return sendBody(client, method, url, "", headers)
}

func post(client *http.Client, url, body string, headers ...string) response {
	return sendBody(client, http.MethodPost, url, body, headers)
}

func sendBody(client *http.Client, method, url, body string, headers []string) response {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return response{err: err}
	}
	for pair := range slices.Chunk(headers, 2) {
		if pair[1] != "" {
			request.Header[pair[0]] = append(request.Header[pair[0]], pair[1])
		}
	}
	return do(client, request)
}

func do(client *http.Client, request *http.Request) response {
	answer, err := client.Do(request)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	r := response{status: answer.StatusCode, header: answer.Header, body: string(body), err: err}
	_ = json.Unmarshal(body, &r.reply) // Only a function's answer is JSON.
	return r
}

func (r response) want(status int) error {
	if r.err == nil && r.status != status {
		return fmt.Errorf("got %d %q, want %d", r.status, r.body, status)
	}
	return r.err
}

// saying requires a status, and a text in the body.
func (r response) saying(status int, text string) error {
	return errors.Join(r.want(status), unless(strings.Contains(r.body, text), "the body %q does not say %q", r.body, text))
}

// from requires an answer by the named function, and by no other tenant's.
func (r response) from(function string) error {
	if err := r.want(http.StatusOK); err != nil || r.Function == function {
		return err
	}
	return fmt.Errorf("answered by %q, want %q", r.Function, function)
}

// call calls the route of a function, which is named "namespace/name".
func call(function string) response {
	token, _ := operatorToken.Load().(string)
	return sendBy(client, http.MethodGet, routerURL+"/"+function, tokenHeader, token)
}

// operatorToken may invoke every function. It is set only during a step that runs forStrangers.
var operatorToken atomic.Value

func awaitServed(t *testing.T, function string) (r response) {
	t.Helper()
	eventually(t, "200 from "+function, func() error {
		r = call(function)
		return r.from(function)
	})
	return r
}

func awaitNotFound(t *testing.T, function string) {
	t.Helper()
	eventually(t, "404 from "+function, func() error { return call(function).want(http.StatusNotFound) })
}

// calls is the outcome of some traffic.
type calls struct {
	made     int
	failures []error
	notFound int
	// repeated counts the calls that lost their connection and were made again.
	repeated int
	slowest  time.Duration
}

// traffic calls each function, again and again with a rest of 50 ms, until stop or the end of the test.
func traffic(t *testing.T, functions ...string) (stop func() calls) {
	return startTraffic(t, false, functions)
}

// trafficAcrossRouters repeats, once and after a pause, a call that lost its
// connection. The stock router, and that of nswatch 0.1, exits before its Service
// has let go of it, and how many calls that catches is chance.
func trafficAcrossRouters(t *testing.T, functions ...string) (stop func() calls) {
	return startTraffic(t, true, functions)
}

func startTraffic(t *testing.T, repeat bool, functions []string) (stop func() calls) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var mu sync.Mutex
	var all calls
	for _, function := range functions {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				began := time.Now()
				r := call(function)
				lost := repeat && r.err != nil && time.Since(began) < patience
				if lost {
					time.Sleep(2 * time.Second) // kube-proxy may take one to follow.
					r = call(function)
				}
				mu.Lock()
				if lost {
					all.repeated++
				}
				all.made, all.slowest = all.made+1, max(all.slowest, time.Since(began))
				if err := r.from(function); err != nil {
					all.failures = append(all.failures, fmt.Errorf("%s %s: %w", began.Format("15:04:05.000"), function, err))
				}
				if r.status == http.StatusNotFound {
					all.notFound++
				}
				mu.Unlock()
			}
		})
	}
	return func() calls {
		cancel()
		group.Wait()
		return all
	}
}

func (c calls) String() string {
	return fmt.Sprintf("%d of %d calls failed, and the slowest took %.1f s", len(c.failures), c.made, c.slowest.Seconds())
}

func (c calls) firstFailures() error { return errors.Join(c.failures[:min(len(c.failures), 10)]...) }

// undisturbed starts traffic, and returns a check that none of it failed.
func undisturbed(t *testing.T, functions ...string) (verify func()) {
	stop := traffic(t, functions...)
	return func() {
		t.Helper()
		all := stop()
		t.Logf("meanwhile, to %s: %v", strings.Join(functions, ", "), all)
		if all.made == 0 || len(all.failures) > 0 {
			t.Errorf("no call should fail: %v", all.firstFailures())
		}
	}
}
