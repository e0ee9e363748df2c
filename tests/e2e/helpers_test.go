//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"
)

// patience is long: after an outage, kube-controller-manager can back off for a minute.
const patience = 3 * time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is used as must(f())(t), since a call's results cannot share an argument list.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// eventually polls every 5 ms for two seconds, which the timings rely on, then more gently.
func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	for began := time.Now(); ; {
		err := condition()
		switch waited := time.Since(began); {
		case err == nil:
			return
		case waited > patience:
			t.Fatalf("gave up waiting for %s: %v", what, err)
		case waited > 2*time.Second:
			time.Sleep(50 * time.Millisecond)
		default:
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// forEach calls do for each name, eight at a time, and fails on any error.
func forEach(t *testing.T, names []string, do func(name string) error) {
	t.Helper()
	var group sync.WaitGroup
	slots := make(chan struct{}, 8)
	for _, name := range names {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			if err := do(name); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	if group.Wait(); t.Failed() {
		t.FailNow()
	}
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

// reply is what a stand-in function answers.
type reply struct{ Function, Pod string }

type response struct {
	status int
	body   string
	err    error
	reply
}

var client = &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func get(url string) response { return send(http.MethodGet, url) }

func send(method, url string) response {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return response{err: err}
	}
	answer, err := client.Do(request)
	if err != nil {
		return response{err: err}
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	r := response{status: answer.StatusCode, body: string(body), err: err}
	_ = json.Unmarshal(body, &r.reply) // Only a function's answer is JSON.
	return r
}

func (r response) want(status int) error {
	if r.err == nil && r.status != status {
		return fmt.Errorf("got %d %q, want %d", r.status, r.body, status)
	}
	return r.err
}

// from requires an answer by the named function, and by no other tenant's.
func (r response) from(function string) error {
	if err := r.want(http.StatusOK); err != nil || r.Function == function {
		return err
	}
	return fmt.Errorf("answered by %q, want %q", r.Function, function)
}

// call calls the route of a function, which is named "namespace/name".
func call(function string) response { return get(routerURL + "/" + function) }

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
