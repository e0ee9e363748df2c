package router

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
)

// debounce outlasts the router's own delay before it builds a route table.
const debounce = 30 * time.Millisecond

// tables numbers the router's tables, which one goroutine builds in turn.
type tables struct {
	begun, inUse atomic.Uint64
	requests     atomic.Pointer[chan<- struct{}]

	reconciling sync.Mutex
	// reconciled has the UID of each cached object that the next table will reflect, by its routed.
	reconciled sync.Map
	// isSafe is what Prepare has found out.
	isSafe map[version]bool
}

type routed struct{ kind, key string }

// BeginRouteTable is called before the router reads its caches, and its result
// once it uses the table that it made. A send on requests asks for another.
func (r *Router) BeginRouteTable(requests chan<- struct{}) (inUse func()) {
	r.tables.requests.Store(&requests)
	number := r.tables.begun.Add(1)
	return func() { r.tables.inUse.Store(number) }
}

// awaitNext returns once a table is in use that was begun after this call.
func (t *tables) awaitNext(ctx context.Context) error {
	next := t.begun.Load() + 1
	// The router may have begun its own just too soon, and puts it off for as long as changes keep coming.
	ask := time.AfterFunc(debounce, func() {
		if requests := t.requests.Load(); requests != nil && t.begun.Load() < next && len(*requests) == 0 {
			select {
			case *requests <- struct{}{}:
			default:
			}
		}
	})
	defer ask.Stop()
	if !backoff.Until(ctx, func() bool { return t.inUse.Load() >= next }) {
		return errors.New("the router has not built a route table with this tenant's routes yet")
	}
	return nil
}

// BeginReconcile is for a router whose reconcilers, and not its caches, feed the table. It also
// makes them take turns: a trigger that looks for its function just as that arrives would
// otherwise have no route until Fission's next resync, a minute later.
func (r *Router) BeginReconcile(kind string, name cache.ObjectName) (done func()) {
	r.tables.reconciling.Lock()
	object := routed{kind, name.String()}
	cached, isCached := r.Lookup(kind, name)
	if !isCached {
		r.tables.reconciled.Delete(object)
		return r.tables.reconciling.Unlock
	}
	return func() {
		r.tables.reconciled.Store(object, cached.(metav1.Object).GetUID())
		r.tables.reconciling.Unlock()
	}
}

// IsReplaced reports, during a reconcile, whether the object has been deleted and made anew since
// the last. Fission would keep the first one's route for up to a minute, whoever has it by then.
func (r *Router) IsReplaced(kind string, name cache.ObjectName) bool {
	uid, wasReconciled := r.tables.reconciled.Load(routed{kind, name.String()})
	cached, isCached := r.Lookup(kind, name)
	return wasReconciled && isCached && uid != cached.(metav1.Object).GetUID()
}

// awaitRoutes returns once the table in use has the routes of a tenant's cached objects.
func (r *Router) awaitRoutes(ctx context.Context, namespace string) error {
	if !backoff.Until(ctx, func() bool { return r.gate.Load().has(namespace) }) {
		return errors.New("the router has not judged this tenant's routes yet")
	}
	if len(r.objectsOf(namespace)) == 0 {
		return nil
	}
	if r.config.Release >= 26 && !backoff.Until(ctx, func() bool { return r.hasReconciled(namespace) }) {
		return errors.New("the router has not reconciled this tenant's functions and triggers yet")
	}
	return r.tables.awaitNext(ctx)
}

func (r *Router) hasReconciled(namespace string) bool {
	return !slices.ContainsFunc(r.objectsOf(namespace), func(object routed) bool {
		_, done := r.tables.reconciled.Load(object)
		return !done
	})
}

func (r *Router) objectsOf(namespace string) (objects []routed) {
	for _, kind := range []string{functionKind, triggerKind} {
		for _, key := range r.Keys(kind, namespace) {
			objects = append(objects, routed{kind, key})
		}
	}
	return objects
}
