package bundle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/tools/cache"

	"nswatch"
)

const (
	// confirmTimeout is when a wait becomes a failure that names its cause, and is retried.
	confirmTimeout = 5 * time.Second
)

// subscribeToConfirm keeps a tenant from being active, and so from being reported
// as served, until this role can serve it. It comes after the informers'
// subscriber, which must not wait: the role starts only once that has them all.
func (r *Runtime) subscribeToConfirm() error {
	_, err := r.manager.Subscribe("serving", nswatch.Funcs{AddFunc: r.confirm, ResyncFunc: r.confirm}, nswatch.After("informers"),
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
	waitUntil(ctx, func() bool {
		// A suspended tenant has nothing to be served, whenever it became so.
		if err = r.tenants.CheckSynced(tenant.Name); err != nil && r.isSuspended(tenant.Name) {
			err = nil
		}
		return err == nil || !r.manager.IsTenant(tenant.Name)
	})
	if err == nil && r.config.Role == nswatch.RoleRouter && r.hasObjects(tenant.Name) {
		return r.awaitRoutes(ctx, tenant.Name)
	}
	return err
}

func (r *Runtime) hasObjects(namespace string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, informer := range r.informers {
		if keys, _ := informer.GetIndexer().IndexKeys(cache.NamespaceIndex, namespace); len(keys) > 0 {
			return true
		}
	}
	return false
}

func (r *Runtime) awaitStart(ctx context.Context) {
	if waitUntil(ctx, func() bool { return r.whyNotStarted(ctx) == nil }) {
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
	if r.config.HealthURL == "" {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.config.HealthURL, nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := (&http.Client{Timeout: time.Second}).Do(request)
	if err != nil {
		return fmt.Errorf("the %s is not serving yet: %w", r.config.Role, err)
	}
	_ = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the %s is not serving yet: %s", r.config.Role, response.Status)
	}
	return nil
}
