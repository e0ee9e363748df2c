package transport

import (
	"cmp"
	"context"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"nswatch/internal/fair"
)

type aheadKey struct{}

// Ahead marks the requests of a goroutine that serves all tenants. They do not wait behind their tenant's others.
func Ahead(ctx context.Context) context.Context { return context.WithValue(ctx, aheadKey{}, true) }

// Pace makes namespaces take turns at the rate that config allows. client-go serves requests in
// order of arrival, so a neighbour's cold start would wait behind a thousand polls of one tenant.
func Pace(config *rest.Config) {
	if config.QPS < 0 || config.RateLimiter != nil {
		return
	}
	newPacer := func() *pacer {
		return &pacer{rate: flowcontrol.NewTokenBucketRateLimiter(cmp.Or(config.QPS, rest.DefaultQPS), cmp.Or(config.Burst, rest.DefaultBurst))}
	}
	// Each of Fission's two main clients had that rate to itself.
	fission, builtIn := newPacer(), newPacer()
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return wrapper{next, func(r *http.Request) (*http.Response, error) {
			t, p := targetOf(r), builtIn
			if t.group == fissionGroup {
				p = fission
			}
			done, err := p.wait(r, t.namespace)
			defer done()
			if err != nil {
				if r.Body != nil {
					_ = r.Body.Close()
				}
				return nil, err
			}
			return next.RoundTrip(r)
		}}
	})
}

// mostUnanswered bounds a namespace's part of the queue that a slow API server keeps for the role.
const mostUnanswered = 16

type pacer struct {
	rate              flowcontrol.RateLimiter
	turns, unanswered fair.Gate
}

// wait returns what to call once the request is answered or has failed.
func (p *pacer) wait(r *http.Request, namespace string) (done func(), err error) {
	ctx := r.Context()
	if isWatch(r) {
		return func() {}, nil // As in client-go.
	}
	if ctx.Value(aheadKey{}) != nil {
		return func() {}, p.rate.Wait(ctx)
	}
	if done, err = p.unanswered.Enter(ctx, namespace, mostUnanswered); err != nil {
		return done, err
	}
	leave, err := p.turns.Enter(ctx, namespace, 1)
	if err != nil {
		return done, err
	}
	defer leave()
	return done, p.rate.Wait(ctx)
}
