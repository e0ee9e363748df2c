//go:build cgo

package native

import (
	"context"
	"sync/atomic"
	"time"
)

// tenantContext is context.WithCancel, made on first use. One lives for each
// tenant and subscriber, and a handler that ignores it should not pay for it.
type tenantContext struct {
	parent *subscription
	made   atomic.Pointer[cancellable]
	// removed needs no lock, since calls for one tenant never overlap.
	removed bool
}

type cancellable struct {
	context.Context
	cancel context.CancelFunc
}

func (c *tenantContext) get() *cancellable {
	if made := c.made.Load(); made != nil {
		return made
	}
	ctx, cancel := context.WithCancel(c.parent.ctx)
	if !c.made.CompareAndSwap(nil, &cancellable{ctx, cancel}) {
		cancel()
	}
	return c.made.Load()
}

func (c *tenantContext) end()                        { c.get().cancel() }
func (c *tenantContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *tenantContext) Done() <-chan struct{}       { return c.get().Done() }
func (c *tenantContext) Err() error                  { return c.get().Err() }
func (c *tenantContext) Value(key any) any           { return c.get().Value(key) }
