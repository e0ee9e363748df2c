package executor

import (
	"iter"
	"time"
)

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
