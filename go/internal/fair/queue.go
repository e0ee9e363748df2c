// Package fair shares workers among tenants, so that one tenant's work delays no other's for long.
package fair

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Shares says how a queue divides its workers.
type Shares struct {
	Workers int
	// Of is how many of a tenant's items may be worked on at once. It is asked again for each
	// item, so it may change, and must not block. Default: one.
	Of func(tenant string) int
}

type state int

const (
	held state = iota + 1
	offered
	running
	// runningAndAdded will be held again when it is done.
	runningAndAdded
)

type place struct {
	tenant string
	state  state
}

type lane[T any] struct {
	held     []T
	admitted int
}

// Queue is client-go's work queue, but offers its workers only a share of each tenant's
// items at a time. So tenants take turns, and each tenant's items start in order.
type Queue[T comparable] struct {
	workqueue.TypedInterface[T]
	shares   Shares
	tenantOf func(T) string

	mu       sync.Mutex
	places   map[T]*place
	lanes    map[string]*lane[T]
	admitted int
}

// NewQueue returns a queue that has client-go's metrics if it has a name.
func NewQueue[T comparable](name string, shares Shares, tenantOf func(T) string) *Queue[T] {
	return &Queue[T]{
		TypedInterface: workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[T]{Name: name}),
		shares:         shares, tenantOf: tenantOf, places: map[T]*place{}, lanes: map[string]*lane[T]{},
	}
}

// Add does nothing for an item that is waiting already.
func (q *Queue[T]) Add(item T) {
	tenant := q.tenantOf(item)
	q.mu.Lock()
	defer q.mu.Unlock()
	if p := q.places[item]; p == nil {
		q.hold(item, tenant)
		q.admit(tenant)
	} else if p.state == running {
		p.state = runningAndAdded
	}
}

// Get blocks until there is an item, or the queue is shut down.
func (q *Queue[T]) Get() (item T, shutDown bool) {
	if item, shutDown = q.TypedInterface.Get(); !shutDown {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.places[item].state = running
	}
	return item, shutDown
}

// Done must follow each Get.
func (q *Queue[T]) Done(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := q.places[item]
	if p == nil || p.state < running {
		return
	}
	q.TypedInterface.Done(item)
	delete(q.places, item)
	q.lanes[p.tenant].admitted--
	q.admitted--
	if p.state == runningAndAdded {
		q.hold(item, p.tenant)
	}
	q.admit(p.tenant)
}

func (q *Queue[T]) hold(item T, tenant string) {
	if q.lanes[tenant] == nil {
		q.lanes[tenant] = &lane[T]{}
	}
	q.places[item] = &place{tenant, held}
	q.lanes[tenant].held = append(q.lanes[tenant].held, item)
}

func (q *Queue[T]) admit(tenant string) {
	l := q.lanes[tenant]
	for len(l.held) > 0 && (l.admitted == 0 || q.hasRoomForAnother(tenant, l)) {
		item := l.held[0]
		clear(l.held[:1])
		l.held = l.held[1:]
		q.places[item].state = offered
		l.admitted++
		q.admitted++
		q.TypedInterface.Add(item)
	}
	if l.admitted == 0 {
		delete(q.lanes, tenant)
	}
}

// hasRoomForAnother keeps half the workers for tenants that have none.
func (q *Queue[T]) hasRoomForAnother(tenant string, l *lane[T]) bool {
	return q.shares.Of != nil && l.admitted < q.shares.Of(tenant) && q.admitted < q.shares.Workers/2
}

// Serve works on one item after another, until the queue is shut down.
func (q *Queue[T]) Serve(work func(T)) {
	for item, shutDown := q.Get(); !shutDown; item, shutDown = q.Get() {
		work(item)
		q.Done(item)
	}
}

// ServeSideBySide is Serve with a goroutine for each item.
func (q *Queue[T]) ServeSideBySide(work func(T)) {
	for item, shutDown := q.Get(); !shutDown; item, shutDown = q.Get() {
		go func() {
			defer q.Done(item)
			work(item)
		}()
	}
}

// Retrying adds delays and retries. Each item backs off by itself, since client-go's default
// also has one budget for all, which one tenant's failures would use up.
func (q *Queue[T]) Retrying() workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[T](5*time.Millisecond, 1000*time.Second),
		workqueue.TypedRateLimitingQueueConfig[T]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[T]{Queue: q}),
		})
}
