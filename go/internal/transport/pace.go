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
			if err := p.wait(r, t.namespace); err != nil {
				if r.Body != nil {
					_ = r.Body.Close()
				}
				return nil, err
			}
			return next.RoundTrip(r)
		}}
	})
}

type pacer struct {
	rate  flowcontrol.RateLimiter
	turns fair.Gate
}

func (p *pacer) wait(r *http.Request, namespace string) error {
	if isWatch(r) {
		return nil // As in client-go.
	}
	if r.Context().Value(aheadKey{}) == nil {
		leave, err := p.turns.Enter(r.Context(), namespace, 1)
		if err != nil {
			return err
		}
		defer leave()
	}
	return p.rate.Wait(r.Context())
}
