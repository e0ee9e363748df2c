package bundle

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"k8s.io/client-go/tools/cache"

	"nswatch"
)

// ErrNotTenant is the error of a cold start in a namespace that is not served.
var ErrNotTenant = errors.New("not a served tenant")

// joinLag is how far the executor may be behind the router in hearing of a tenant.
const joinLag = 2 * time.Second

// ColdStart runs start for a function in a tenant. The router may be a moment
// ahead, so it first lets the tenant and its environment reach the executor's
// caches. If the tenant leaves or is suspended meanwhile it returns at once,
// since start may then wait for a pod that never comes.
func ColdStart[T any](ctx context.Context, r *Runtime, namespace string, environment cache.ObjectName, start func(context.Context) (T, error)) (T, error) {
	var none T
	r.awaitJoin(ctx, namespace, environment)
	if !r.tenants.Has(namespace) {
		return none, r.whyNotServed(namespace)
	}

	type outcome struct {
		service T
		err     error
	}
	done := make(chan outcome, 1)
	go func() {
		service, err := recovering(r, func() (T, error) { return start(ctx) })
		done <- outcome{service, err}
	}()
	check := time.NewTicker(50 * time.Millisecond)
	defer check.Stop()
	for r.tenants.Has(namespace) {
		select {
		case result := <-done:
			return result.service, result.err
		case <-check.C:
		}
	}
	return none, r.whyNotServed(namespace)
}

func (r *Runtime) whyNotServed(namespace string) error {
	if r.isSuspended(namespace) {
		return fmt.Errorf("namespace %q is suspended: %w", namespace, ErrNotTenant)
	}
	return fmt.Errorf("namespace %q: %w", namespace, ErrNotTenant)
}

// recovering turns a panic of Fission's, in a goroutine of ours, into an error.
func recovering[T any](r *Runtime, call func() (T, error)) (_ T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panicked: %v", cause)
			r.config.Logger.Error("recovered from a panic", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	return call()
}

func (r *Runtime) awaitJoin(ctx context.Context, namespace string, environment cache.ObjectName) {
	environments := r.informerOf("Environment")
	if environments == nil || !waitUntil(ctx, environments.HasSynced) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, joinLag)
	defer cancel()
	waitUntil(ctx, func() bool {
		if !r.tenants.Has(namespace) {
			record, err := r.manager.Record(namespace)
			return err == nil && (record.IsTerminal() || record.Phase == nswatch.NamespacePhaseDeregistering)
		}
		_, cached, _ := environments.GetStore().GetByKey(environment.String())
		// A container function has no environment.
		return cached || environment.Name == ""
	})
}
