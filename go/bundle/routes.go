package bundle

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
)

// debounce outlasts the router's own delay before it builds a route table.
const debounce = 30 * time.Millisecond

// routeTables numbers the router's tables, which one goroutine builds in turn.
type routeTables struct {
	begun, inUse atomic.Uint64
	requests     atomic.Pointer[chan<- struct{}]

	reconciling sync.Mutex
	// reconciled has a routed for each cached object that the next table will reflect.
	reconciled sync.Map
}

type routed struct{ kind, key string }

// BeginRouteTable is called before the router reads its caches, and its result
// once it uses the table that it made. A send on requests asks for another.
func (r *Runtime) BeginRouteTable(requests chan<- struct{}) (inUse func()) {
	r.routes.requests.Store(&requests)
	number := r.routes.begun.Add(1)
	return func() { r.routes.inUse.Store(number) }
}

// awaitNext returns once a table is in use that was begun after this call.
func (t *routeTables) awaitNext(ctx context.Context) error {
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
	if !waitUntil(ctx, func() bool { return t.inUse.Load() >= next }) {
		return errors.New("the router has not built a route table with this tenant's routes yet")
	}
	return nil
}

// BeginReconcile is for a router whose reconcilers, and not its caches, feed the table. It also
// makes them take turns: a trigger that looks for its function just as that arrives would
// otherwise have no route until Fission's next resync, a minute later.
func (r *Runtime) BeginReconcile(kind string, name cache.ObjectName) (done func()) {
	r.routes.reconciling.Lock()
	object := routed{kind, name.String()}
	if _, cached, _ := r.informerOf(kind).GetStore().GetByKey(object.key); !cached {
		r.routes.reconciled.Delete(object)
		return r.routes.reconciling.Unlock
	}
	return func() {
		r.routes.reconciled.Store(object, nil)
		r.routes.reconciling.Unlock()
	}
}

// awaitRoutes returns once the table in use has the routes of a tenant's cached objects.
func (r *Runtime) awaitRoutes(ctx context.Context, namespace string) error {
	if r.config.ReconcilesRoutes && !waitUntil(ctx, func() bool { return r.hasReconciled(namespace) }) {
		return errors.New("the router has not reconciled this tenant's functions and triggers yet")
	}
	return r.routes.awaitNext(ctx)
}

func (r *Runtime) hasReconciled(namespace string) bool {
	for _, kind := range []string{"Function", "HTTPTrigger"} {
		keys, _ := r.informerOf(kind).GetIndexer().IndexKeys(cache.NamespaceIndex, namespace)
		for _, key := range keys {
			if _, done := r.routes.reconciled.Load(routed{kind, key}); !done {
				return false
			}
		}
	}
	return true
}
