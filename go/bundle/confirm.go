package bundle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"

	"nswatch"
)

const (
	// confirmTimeout is when a wait becomes a failure that names its cause, and is retried.
	confirmTimeout = 5 * time.Second
	// debounce outlasts the router's own delay before it builds a route table.
	debounce = 30 * time.Millisecond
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
		return r.routes.awaitNext(ctx)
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

// routeTables numbers the router's tables, which one goroutine builds in turn.
type routeTables struct {
	begun, inUse atomic.Uint64
	requests     atomic.Pointer[chan<- struct{}]
}

// BeginRouteTable is called before the router reads its caches, and its result
// once it uses the table that it made. A send on requests asks for another.
func (r *Runtime) BeginRouteTable(requests chan<- struct{}) (inUse func()) {
	r.routes.requests.Store(&requests)
	number := r.routes.begun.Add(1)
	return func() { r.routes.inUse.Store(number) }
}

// awaitNext returns once a table is in use that was begun after this call.
func (t *routeTables) awaitNext(ctx context.Context) error {
	next := t.begun.Load() + 1
	// The router may have begun its own just too soon, and puts it off for as long as changes keep coming.
	ask := time.AfterFunc(debounce, func() {
		if requests := t.requests.Load(); requests != nil && t.begun.Load() < next && len(*requests) == 0 {
			select {
			case *requests <- struct{}{}:
			default:
			}
		}
	})
	defer ask.Stop()
	if !waitUntil(ctx, func() bool { return t.inUse.Load() >= next }) {
		return errors.New("the router has not built a route table with this tenant's routes yet")
	}
	return nil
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
