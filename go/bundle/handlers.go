package bundle

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/fair"
)

// Delivery is how an informer's handlers hear of events. Each tenant's come in order, and a panic fails only its event.
type Delivery int

const (
	// AsTheyCome suits handlers that only queue work.
	AsTheyCome Delivery = iota
	// InTurns gives a handler one event at a time, of each tenant in turn. It gets copies, since
	// Fission's handlers write to objects, and a write to a map that another reads ends the process.
	InTurns
	// SideBySide is InTurns for handlers that may work for several tenants at once.
	SideBySide
)

type containedInformer struct {
	cache.SharedIndexInformer
	runtime  *Runtime
	kind     string
	delivery Delivery
}

func (i containedInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandler(i.contain(handler))
}

func (i containedInformer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(i.contain(handler), period)
}

func (i containedInformer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(i.contain(handler), options)
}

type event struct {
	// Our informers make no tombstones.
	object metav1.Object
	handle func()
}

func (i containedInformer) contain(handler cache.ResourceEventHandler) cache.ResourceEventHandler {
	handle := func(e *event) {
		// Attempt has reported its error.
		_ = i.runtime.Attempt(i.kind, e.object, func() error { e.handle(); return nil })
	}
	deliver, own := handle, func(object any) any { return object }
	if i.delivery != AsTheyCome {
		events := fair.NewQueue("", fair.Shares{}, func(e *event) string { return e.object.GetNamespace() })
		context.AfterFunc(i.runtime.Context, events.ShutDown)
		if i.delivery == SideBySide {
			go events.ServeSideBySide(handle)
		} else {
			go events.Serve(handle)
		}
		deliver, own = events.Add, func(object any) any { return object.(runtime.Object).DeepCopyObject() }
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, isInitial bool) {
			deliver(&event{object.(metav1.Object), func() { handler.OnAdd(own(object), isInitial) }})
		},
		UpdateFunc: func(old, object any) {
			deliver(&event{object.(metav1.Object), func() { handler.OnUpdate(own(old), own(object)) }})
		},
		DeleteFunc: func(object any) {
			deliver(&event{object.(metav1.Object), func() { handler.OnDelete(own(object)) }})
		},
	}
}
