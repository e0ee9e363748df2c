package informers

import (
	"context"
	"sync"
	"time"

	"nswatch/internal/backoff"
)

const (
	// The first retries are quick, because authorization lags a new RoleBinding
	// by milliseconds. A reflector alone would wait a second.
	firstRetry   = 10 * time.Millisecond
	longestRetry = 10 * time.Second
	// patience is how long a failure may be put down to that lag.
	patience = time.Second
	// failuresPerSecond bounds the later retries of all the namespaces in a scope.
	failuresPerSecond = 10
)

// retries paces the tries of one list or watch.
type retries struct {
	*backoff.Backoff
	since time.Time
	// budget has a slot for each failure that a second allows. It may be nil.
	budget chan struct{}
	// refund frees the slot of a try that has worked, so that recovery is prompt.
	refund func()
}

func newRetries(budget chan struct{}) *retries {
	return &retries{backoff.New(firstRetry, longestRetry), time.Now(), budget, func() {}}
}

func (r *retries) outOfPatience() bool { return time.Since(r.since) > patience }

// wait reports false if ctx ended first.
func (r *retries) wait(ctx context.Context, failure error) bool {
	lasting := failure != nil && r.outOfPatience()
	if !r.Wait(ctx, failure) || !lasting || r.budget == nil {
		return ctx.Err() == nil
	}
	select {
	case r.budget <- struct{}{}:
		r.refund = sync.OnceFunc(func() { <-r.budget })
		time.AfterFunc(time.Second, r.refund)
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
