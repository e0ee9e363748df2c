package nswatch

import (
	"context"
	"time"
)

// NamespaceSubscriber hears of tenants, at least once each.
//
// Calls for one tenant never overlap; calls for different tenants do. An error
// or a panic is retried with backoff, unless it is Final. All calls for a
// tenant, retries included, get the same context, which ends when the tenant is
// released or the subscription ends. If an add or resync goes on running after
// its tenant has left, the context ends within a second, and the removal gets a
// new one.
type NamespaceSubscriber interface {
	OnNamespaceAdd(ctx context.Context, record NamespaceRecord) error
	// OnNamespaceRemove also follows an add that never succeeded. Under
	// track-only it is called when the namespace is deleted, unless the subscriber
	// hears releases, by OnNamespaceEvent or by Funcs' ReleaseFunc or EventFunc.
	OnNamespaceRemove(ctx context.Context, record NamespaceRecord) error
	// OnNamespaceResync follows DispatchResync, or a change of a kept label.
	OnNamespaceResync(ctx context.Context, record NamespaceRecord) error
}

// NamespaceEventSubscriber is a subscriber that wants whole events, releases
// included. OnNamespaceEvent is called in place of the other three methods.
type NamespaceEventSubscriber interface {
	NamespaceSubscriber
	OnNamespaceEvent(ctx context.Context, event NamespaceEvent) error
}

// HandlerFunc handles one kind of event.
type HandlerFunc = func(ctx context.Context, record NamespaceRecord) error

// Funcs is a subscriber made of plain functions. A nil one confirms at once.
type Funcs struct {
	AddFunc    HandlerFunc
	RemoveFunc HandlerFunc
	ResyncFunc HandlerFunc
	// ReleaseFunc is the last word on a tenant, under either removal strategy.
	// The tenant's context has ended by then, so it gets the subscription's.
	ReleaseFunc HandlerFunc
	// EventFunc hears every event, before the function for its kind.
	EventFunc func(ctx context.Context, event NamespaceEvent) error
}

func call(ctx context.Context, handler HandlerFunc, record NamespaceRecord) error {
	if handler == nil {
		return nil
	}
	return handler(ctx, record)
}

// OnNamespaceAdd calls AddFunc.
func (f Funcs) OnNamespaceAdd(ctx context.Context, record NamespaceRecord) error {
	return call(ctx, f.AddFunc, record)
}

// OnNamespaceRemove calls RemoveFunc.
func (f Funcs) OnNamespaceRemove(ctx context.Context, record NamespaceRecord) error {
	return call(ctx, f.RemoveFunc, record)
}

// OnNamespaceResync calls ResyncFunc.
func (f Funcs) OnNamespaceResync(ctx context.Context, record NamespaceRecord) error {
	return call(ctx, f.ResyncFunc, record)
}

// OnNamespaceEvent calls EventFunc, then the function for the event's kind.
func (f Funcs) OnNamespaceEvent(ctx context.Context, event NamespaceEvent) error {
	if f.EventFunc != nil {
		if err := f.EventFunc(ctx, event); err != nil {
			return err
		}
	}
	switch event.Type {
	case NamespaceEventAdded:
		return f.OnNamespaceAdd(ctx, event.Record)
	case NamespaceEventRemoved:
		return f.OnNamespaceRemove(ctx, event.Record)
	case NamespaceEventResynced:
		return f.OnNamespaceResync(ctx, event.Record)
	case NamespaceEventReleased:
		return call(ctx, f.ReleaseFunc, event.Record)
	}
	return nil
}

// Subscription is a registered subscriber.
type Subscription interface {
	// Unsubscribe stops deliveries and ends the handlers' contexts. It does not
	// wait, and may be called twice, or from a handler.
	Unsubscribe()
	// Done is closed once the subscription has ended and its last handler has returned.
	Done() <-chan struct{}
}

// SubscribeOptions tunes one subscription. The zero value is useful.
type SubscribeOptions struct {
	// After names subscribers, already registered, that must confirm a tenant
	// before this one hears of it. This one lets go before they do.
	After []string
	// Concurrency bounds the tenants handled at once. Default: 16.
	Concurrency int
	// StuckAfter is when a running delivery is reported stuck, and stops counting
	// against Concurrency. Default: 30 seconds.
	StuckAfter time.Duration
	// RetryMin and RetryMax bound the backoff. Default: 50 ms and 30 seconds.
	RetryMin, RetryMax time.Duration
}

// SubscribeOption sets a field of SubscribeOptions.
type SubscribeOption func(*SubscribeOptions)

// After adds to SubscribeOptions.After.
func After(subscribers ...string) SubscribeOption {
	return func(o *SubscribeOptions) { o.After = append(o.After, subscribers...) }
}

// WithConcurrency sets SubscribeOptions.Concurrency.
func WithConcurrency(tenants int) SubscribeOption {
	return func(o *SubscribeOptions) { o.Concurrency = tenants }
}

// WithStuckAfter sets SubscribeOptions.StuckAfter.
func WithStuckAfter(deadline time.Duration) SubscribeOption {
	return func(o *SubscribeOptions) { o.StuckAfter = deadline }
}

// WithRetry sets SubscribeOptions.RetryMin and RetryMax.
func WithRetry(first, longest time.Duration) SubscribeOption {
	return func(o *SubscribeOptions) { o.RetryMin, o.RetryMax = first, longest }
}
