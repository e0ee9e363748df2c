package triggers

import (
	"context"
	"math"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
	"nswatch/internal/fair"
)

const (
	// callsWaiting is how many a time trigger may have, as in the channel of Fission's publisher.
	callsWaiting = 32
	// eventsWaiting is how far a watch reads ahead. Each event holds a whole object.
	eventsWaiting = 2
	// callsAtOnce is a labelled tenant's share. Each trigger makes one call at a time.
	callsAtOnce = 100
)

// Trigger is a time trigger or a watch trigger.
type Trigger struct {
	Kind string
	metav1.Object
}

func (t Trigger) skipsCalls() bool { return t.Kind == "TimeTrigger" }

type triggerKey struct{}

type triggerID struct {
	namespace string
	uid       types.UID
}

func (t Trigger) id() triggerID { return triggerID{t.GetNamespace(), t.GetUID()} }

// backlog has the calls that each trigger has yet to make.
type backlog struct {
	queue *fair.Queue[triggerID]
	mu    sync.Mutex
	calls map[triggerID][]func()
}

func (t *Triggers) startBacklog() {
	shares := fair.Shares{Workers: math.MaxInt, Of: func(tenant string) int {
		if t.IsAsInStock(tenant) {
			return math.MaxInt
		}
		return callsAtOnce
	}}
	t.backlog = &backlog{queue: fair.NewQueue("", shares, func(id triggerID) string { return id.namespace }), calls: map[triggerID][]func(){}}
	context.AfterFunc(t.Context, t.backlog.queue.ShutDown)
	go t.backlog.queue.ServeSideBySide(func(id triggerID) { t.backlog.next(id)() })
}

func (b *backlog) length(id triggerID) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.calls[id])
}

func (b *backlog) add(id triggerID, call func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.calls[id] = append(b.calls[id], call)
	b.queue.Add(id)
}

func (b *backlog) next(id triggerID) (call func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting := b.calls[id]
	if len(waiting) == 0 {
		return func() {}
	}
	call, waiting[0] = waiting[0], nil
	if b.calls[id] = waiting[1:]; len(waiting) > 1 {
		b.queue.Add(id)
	} else {
		delete(b.calls, id)
	}
	return call
}

// For returns the context of a trigger's next call. While the function is behind, a watch waits here, and so loses no event.
func (t *Triggers) For(ctx context.Context, trigger Trigger) context.Context {
	backoff.Until(ctx, func() bool {
		return trigger.skipsCalls() || t.backlog.length(trigger.id()) < eventsWaiting || !t.serves(trigger)
	})
	return context.WithValue(ctx, triggerKey{}, trigger)
}

// InTurn queues a call, or its repetition, behind those of the trigger that ctx is For. It does not block.
func (t *Triggers) InTurn(ctx context.Context, call func()) {
	trigger, isKnown := ctx.Value(triggerKey{}).(Trigger)
	if !isKnown {
		call() // A fork's own publisher keeps its order.
		return
	}
	asInStock := t.IsAsInStock(trigger.GetNamespace())
	if trigger.skipsCalls() && !asInStock && t.backlog.length(trigger.id()) >= callsWaiting {
		t.Warn(trigger.Kind, trigger.Object, "CallsSkipped", "it fires more often than its function answers, so some calls are skipped")
		return
	}
	t.backlog.add(trigger.id(), func() {
		if asInStock || t.serves(trigger) {
			// Attempt has reported its error.
			_ = t.Attempt(trigger.Kind, trigger.Object, func() error { call(); return nil })
		}
	})
}

func (t *Triggers) serves(trigger Trigger) bool {
	_, exists := t.cached(trigger)
	return exists
}

func (t *Triggers) cached(trigger Trigger) (_ metav1.Object, exists bool) {
	found, _ := t.Lookup(trigger.Kind, cache.MetaObjectToName(trigger))
	cached, exists := found.(metav1.Object)
	return cached, exists && cached.GetUID() == trigger.GetUID()
}
