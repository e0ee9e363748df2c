// Package backoff paces the loops that talk to the API server.
package backoff

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff spaces the tries of one loop.
type Backoff struct{ delays wait.Backoff }

// New returns delays that grow from first to longest, each with up to half added.
func New(first, longest time.Duration) *Backoff {
	return &Backoff{wait.Backoff{Duration: first, Cap: longest, Factor: 5, Jitter: 0.5, Steps: math.MaxInt}}
}

// Wait sleeps after a failure, for at least as long as the server asked. It
// reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context, failure error) bool {
	return Sleep(ctx, max(b.delays.Step(), Asked(failure)))
}

// Asked is how long a busy server wants to be left alone, and 0 for any other failure.
func Asked(failure error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(failure)
	if seconds <= 0 && !apierrors.IsTooManyRequests(failure) {
		return 0
	}
	return wait.Jitter(time.Duration(max(seconds, 1))*time.Second, 0.25)
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Until polls, for what offers nothing to wait on, such as an informer. It reports
// false if ctx ended first.
func Until(ctx context.Context, condition func() bool) bool {
	for delay := time.Millisecond; !condition(); delay = min(delay+time.Millisecond, 50*time.Millisecond) {
		if !Sleep(ctx, delay) {
			return false
		}
	}
	return true
}
