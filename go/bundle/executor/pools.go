package executor

import (
	"context"
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/internal/transport"
)

// PoolTurn lets one of a tenant's requests at a time wait for the goroutine that makes all pools.
func (e *Executor) PoolTurn(namespace string) (end func()) {
	// Fission's own wait has no end either.
	end, _ = e.poolTurns.Enter(context.Background(), namespace, 1)
	return end
}

// OnPool is that goroutine's work on an environment's pool.
func (e *Executor) OnPool(ctx context.Context, environment metav1.Object, work func(context.Context) error) error {
	return e.Attempt("Environment", environment, func() error { return work(transport.Ahead(ctx)) })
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
