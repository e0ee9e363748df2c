// Package load makes many calls. It runs in a function's pod, at the request of an end-to-end test.
package load

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Plan says what to call, and how often. It ends after Calls calls, or if that is 0, after Duration.
type Plan struct {
	URL, Token string
	// NumberTokens adds each call's number to its token, so that no two are the same.
	NumberTokens   bool
	Workers, Calls int
	Duration       time.Duration
	// PerSecond spreads the calls evenly. With 0, each worker calls again at once.
	PerSecond int
}

// Result counts the answers by status, and the calls that got none.
type Result struct {
	Statuses  map[int]int
	Lost      int
	LastError string
	Took      time.Duration
	Median    time.Duration
}

// Only returns an error unless there were calls, and each got one of these statuses.
func (r Result) Only(statuses ...int) error {
	ok := r.Lost == 0 && len(r.Statuses) > 0
	for status := range r.Statuses {
		ok = ok && slices.Contains(statuses, status)
	}
	if !ok {
		return fmt.Errorf("want only %v, got %+v", statuses, r)
	}
	return nil
}

// Connections are kept from one plan to the next, as a gateway would keep them.
var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Run makes the calls.
func (p Plan) Run() Result {
	result, began := Result{Statuses: map[int]int{}}, time.Now()
	var times []time.Duration
	var made atomic.Int64
	var mu sync.Mutex
	var group sync.WaitGroup
	for range p.Workers {
		group.Go(func() {
			for {
				number := int(made.Add(1))
				if p.PerSecond > 0 {
					time.Sleep(time.Until(began.Add(time.Duration(number) * time.Second / time.Duration(p.PerSecond))))
				}
				sent := time.Now()
				if p.Calls > 0 && number > p.Calls || p.Calls == 0 && sent.Sub(began) > p.Duration {
					return
				}
				status, err := p.call(number)
				took := time.Since(sent)
				mu.Lock()
				if err != nil {
					result.Lost, result.LastError = result.Lost+1, err.Error()
				} else {
					result.Statuses[status]++
					times = append(times, took)
				}
				mu.Unlock()
			}
		})
	}
	group.Wait()
	result.Took = time.Since(began)
	if slices.Sort(times); len(times) > 0 {
		result.Median = times[len(times)/2]
	}
	return result
}

func (p Plan) call(number int) (status int, _ error) {
	request, err := http.NewRequest(http.MethodGet, p.URL, nil)
	if err != nil {
		return 0, err
	}
	if p.NumberTokens {
		p.Token += fmt.Sprintf("%08d", number)
	}
	if p.Token != "" {
		request.Header.Set("X-Fission-Tenant-Token", p.Token)
	}
	answer, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = answer.Body.Close() }()
	_, err = io.Copy(io.Discard, answer.Body)
	return answer.StatusCode, err
}
