package executor

import (
	"context"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch/internal/transport"
)

// PoolTurn lets one of a tenant's requests at a time wait for the goroutine that makes all pools.
func (e *Executor) PoolTurn(namespace string) (end func()) {
	// Fission's own wait has no end either.
	end, _ = e.poolTurns.Enter(context.Background(), namespace, 1)
	return end
}

// SetUpPool is that goroutine's work on a new pool. Whatever asked for it, its tenant is then awake.
func (e *Executor) SetUpPool(ctx context.Context, environment metav1.Object, setUp func(context.Context) error) error {
	// The pool's poll of metrics keeps the context, which may be that of one call.
	err := e.Attempt("Environment", environment, func() error { return setUp(transport.Ahead(context.WithoutCancel(ctx))) })
	if err == nil {
		e.with(environment.GetNamespace(), func(t *tenant) {
			if t.wake(); t.pools == nil {
				t.pools = map[types.UID]*pool{}
			}
			t.pools[environment.GetUID()] = &pool{environment: environment}
		})
	}
	return err
}

// DestroyPool is its work on a pool that has ended.
func (e *Executor) DestroyPool(ctx context.Context, environment metav1.Object, destroy func(context.Context) error) error {
	e.with(environment.GetNamespace(), func(t *tenant) { delete(t.pools, environment.GetUID()) })
	return e.Attempt("Environment", environment, func() error { return destroy(transport.Ahead(ctx)) })
}

// SharePool says that an environment whose one pod runs all its functions has been called. Nothing shows
// when that pod's calls have ended, so its tenant is no longer parked.
func (e *Executor) SharePool(environment metav1.Object) {
	e.with(environment.GetNamespace(), func(t *tenant) {
		if pool := t.pools[environment.GetUID()]; pool != nil {
			pool.isShared = true
		}
	})
}

// PoolAlive ends the metrics poll of a destroyed pool, such as a former tenant's.
func PoolAlive(destroyed <-chan struct{}) bool {
	select {
	case <-destroyed:
		return false
	default:
		return true
	}
}

// WhilePoolAlive is PoolAlive for a loop over a ticker.
func WhilePoolAlive(ticks <-chan time.Time, destroyed <-chan struct{}) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for tick := range ticks {
			if !PoolAlive(destroyed) || !yield(tick) {
				return
			}
		}
	}
}
