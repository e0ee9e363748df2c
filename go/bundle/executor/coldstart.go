package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/backoff"
)

// ErrNotServed is the error of a cold start for a function that must have no pod.
var ErrNotServed = errors.New("not served")

// joinLag is how far the executor may be behind the router in hearing of a tenant.
const joinLag = 2 * time.Second

// ColdStart runs start for a function in a tenant. The router may be a moment
// ahead, so it first lets the tenant and its environment reach the executor's
// caches. It wakes a parked tenant. If the tenant leaves, is suspended or is at its
// quota, it returns at once, since start may then wait for a pod that never comes.
func ColdStart[T any](ctx context.Context, e *Executor, function Object, environment cache.ObjectName, start func(context.Context) (T, error)) (T, error) {
	var none T
	namespace := function.GetNamespace()
	e.awaitJoin(ctx, namespace, environment)
	if !e.Tenants.Has(namespace) {
		return none, e.whyNotServed(namespace)
	}
	// The function comes in the request, and not from an informer.
	if e.withholds(function) {
		return none, fmt.Errorf("the function %q is suspended, or breaks the rules between tenants: %w", cache.MetaObjectToName(function), ErrNotServed)
	}
	// The pool manager remembers an environment for a while, and would make its pool again.
	if e.Tenants.Hides("Environment", environment) {
		return none, fmt.Errorf("the environment %q is refused, and its Events say why: %w", environment, ErrNotServed)
	}
	if !e.IsAsInStock(namespace) {
		DropReserved(function)
	}

	release, err := e.hold(ctx, function)
	if err != nil {
		return none, err
	}
	defer release()
	service, err := awaitStart(ctx, e, function, start)
	if errors.As(err, new(QuotaError)) {
		e.noteRefusal(function, err)
	}
	return service, err
}

func awaitStart[T any](ctx context.Context, e *Executor, function Object, start func(context.Context) (T, error)) (none T, _ error) {
	namespace, hasPool := function.GetNamespace(), e.describe(function).Type == poolmgr
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	if !e.IsAsInStock(namespace) {
		ctx = context.WithValue(ctx, refuseKey{}, refuse)
	}
	refusal := func() error {
		if !hasPool {
			e.checkQuota(ctx, namespace, functionLabel, function.GetUID(), 0)
		}
		if cause := context.Cause(ctx); errors.As(cause, new(QuotaError)) {
			return cause
		}
		return nil
	}
	if err := refusal(); err != nil {
		return none, err
	}

	type outcome struct {
		service T
		err     error
	}
	done := make(chan outcome, 1)
	go func() {
		service, err := bundle.Recovering(e.Logger, func() (T, error) { return start(ctx) })
		done <- outcome{service, err}
	}()
	check := time.NewTicker(50 * time.Millisecond)
	defer check.Stop()
	for e.Tenants.Has(namespace) {
		select {
		case result := <-done:
			if result.err != nil {
				result.err = cmp.Or(refusal(), result.err)
			}
			return result.service, result.err
		case <-check.C:
			if err := refusal(); err != nil {
				return none, err
			}
		}
	}
	return none, e.whyNotServed(namespace)
}

func (e *Executor) whyNotServed(namespace string) error {
	if e.IsSuspended(namespace) {
		return fmt.Errorf("namespace %q is suspended: %w", namespace, ErrNotServed)
	}
	return fmt.Errorf("namespace %q is no tenant: %w", namespace, ErrNotServed)
}

func (e *Executor) awaitJoin(ctx context.Context, namespace string, environment cache.ObjectName) {
	environments := e.InformerOf("Environment")
	if environments == nil || !backoff.Until(ctx, environments.HasSynced) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, joinLag)
	defer cancel()
	backoff.Until(ctx, func() bool {
		if !e.Tenants.Has(namespace) {
			record, err := e.Manager.Record(namespace)
			return err == nil && (record.IsTerminal() || record.Phase == nswatch.NamespacePhaseDeregistering)
		}
		_, cached := e.Lookup("Environment", environment)
		// A container function has no environment.
		return cached || environment.Name == "" || e.Tenants.Hides("Environment", environment)
	})
}
