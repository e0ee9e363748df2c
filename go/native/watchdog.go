package native

// #include "bridge.h"
import "C"

import (
	"sync"
	"time"
)

const watchdogPeriod = 500 * time.Millisecond

// watchdog ends the context of a handler that is still adding a tenant which
// has left. One that waits on its context, as for a cache that can never sync,
// would otherwise hold up the release that ends it, and block the name for ever.
type watchdog struct {
	subscription *subscription
	timer        *time.Timer

	mu       sync.Mutex
	delivery C.uint64_t // 0 while no handler runs
	tenant   string
}

func newWatchdog(s *subscription) *watchdog {
	w := &watchdog{subscription: s}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(watchdogPeriod, w.look)
	return w
}

func (w *watchdog) arm(delivery C.uint64_t, tenant string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivery, w.tenant = delivery, tenant
	w.timer.Reset(watchdogPeriod)
}

func (w *watchdog) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.delivery = 0
	w.timer.Stop()
}

// look holds the lock, so the delivery cannot be answered and the context become a successor's.
func (w *watchdog) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	var wanted C.uint32_t
	if w.delivery == 0 || C.nsw_is_wanted(w.subscription.manager.handle, w.delivery, &wanted, nil) != C.NSW_OK {
		return
	}
	if wanted == 0 {
		w.subscription.endContext(w.tenant)
	} else {
		w.timer.Reset(watchdogPeriod)
	}
}
