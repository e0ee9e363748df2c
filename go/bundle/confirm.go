package bundle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"nswatch/internal/backoff"

	"nswatch"
)

// confirmTimeout is when a wait becomes a failure that names its cause, and is retried.
const confirmTimeout = 5 * time.Second

// subscribeToConfirm keeps a tenant from being active, and so from being reported
// as served, until this role can serve it. It comes after the informers'
// subscriber, which must not wait: the role starts only once that has them all.
func (r *Runtime) subscribeToConfirm() error {
	_, err := r.Manager.Subscribe("serving", nswatch.Funcs{AddFunc: r.confirm, ResyncFunc: r.confirm}, nswatch.After("informers"),
		nswatch.WithConcurrency(concurrentWaits), nswatch.WithRetry(0, confirmTimeout))
	return err
}

func (r *Runtime) confirm(ctx context.Context, tenant nswatch.NamespaceRecord) (err error) {
	select {
	case <-r.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	backoff.Until(ctx, func() bool {
		// A suspended tenant has nothing to be served, whenever it became so.
		if err = r.Tenants.CheckSynced(tenant.Name); err != nil && r.IsSuspended(tenant.Name) {
			err = nil
		}
		return err == nil || !r.Manager.IsTenant(tenant.Name)
	})
	for _, hooks := range r.hooks {
		if err == nil && hooks.Confirm != nil {
			err = hooks.Confirm(ctx, tenant.Name)
		}
	}
	return err
}

func (r *Runtime) awaitStart() {
	if backoff.Until(r.Context, func() bool { return r.whyNotStarted(r.Context) == nil }) {
		close(r.started)
	}
}

func (r *Runtime) whyNotStarted(ctx context.Context) error {
	select {
	case <-r.started:
		return nil
	default:
	}
	if !r.cachesSynced() {
		return errors.New("the tenants' objects are not all in yet")
	}
	for _, hooks := range r.hooks {
		if hooks.HealthURL == "" {
			continue
		}
		if err := probe(ctx, hooks.HealthURL); err != nil {
			return fmt.Errorf("the %s is not serving yet: %w", r.Role, err)
		}
	}
	return nil
}

func probe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := (&http.Client{Timeout: time.Second}).Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
