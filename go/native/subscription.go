package native

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/cgo"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"nswatch"
)

const workerPatience = 100 * time.Millisecond

type subscription struct {
	manager *manager
	name    string
	handler nswatch.NamespaceEventSubscriber
	handle  C.uint64_t

	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	tenants map[string]*tenantContext

	// idle hands a job to a worker that has none.
	idle    chan job
	running sync.WaitGroup
	done    chan struct{}
}

// job is one event, and what the core needs to hear of its answer.
type job struct {
	event      nswatch.NamespaceEvent
	delivery   C.uint64_t
	generation uint64
}

func (m *manager) Subscribe(name string, subscriber nswatch.NamespaceSubscriber, options ...nswatch.SubscribeOption) (nswatch.Subscription, error) {
	if subscriber == nil {
		return nil, fmt.Errorf("%w: the subscriber %q is nil", nswatch.ErrInvalidArgument, name)
	}
	var settings nswatch.SubscribeOptions
	for _, option := range options {
		option(&settings)
	}
	var args arguments
	given := C.nsw_subscribe_options{
		name:           args.text("the subscriber's name", name),
		concurrency:    args.count("Concurrency", int64(settings.Concurrency)),
		stuck_after_ms: args.milliseconds("StuckAfter", settings.StuckAfter),
		retry_min_ms:   args.milliseconds("RetryMin", settings.RetryMin),
		retry_max_ms:   args.milliseconds("RetryMax", settings.RetryMax),
	}
	given.after, given.after_len = args.texts("After", settings.After)

	s := &subscription{
		manager: m,
		name:    name,
		handler: asEventSubscriber(subscriber),
		tenants: map[string]*tenantContext{},
		idle:    make(chan job),
		done:    make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(m.ctx)
	self := cgo.NewHandle(s)
	var handle C.uint64_t
	m.life.enter()
	err := args.call(func(err *C.nsw_error) C.nsw_status {
		return C.nswgo_subscribe(m.handle, given, C.uintptr_t(self), &handle, err)
	})
	if err != nil {
		self.Delete()
		s.end()
		return nil, err
	}
	s.handle = handle
	return s, nil
}

func asEventSubscriber(subscriber nswatch.NamespaceSubscriber) nswatch.NamespaceEventSubscriber {
	if whole, ok := subscriber.(nswatch.NamespaceEventSubscriber); ok {
		return whole
	}
	return nswatch.Funcs{
		AddFunc:    subscriber.OnNamespaceAdd,
		RemoveFunc: subscriber.OnNamespaceRemove,
		ResyncFunc: subscriber.OnNamespaceResync,
	}
}

func hearsReleases(subscriber nswatch.NamespaceEventSubscriber) bool {
	if pointer, ok := subscriber.(*nswatch.Funcs); ok {
		subscriber = *pointer
	}
	funcs, ok := subscriber.(nswatch.Funcs)
	return !ok || funcs.ReleaseFunc != nil || funcs.EventFunc != nil
}

func (s *subscription) Unsubscribe() {
	C.nsw_unsubscribe(s.handle, nil)
	s.cancel()
}

func (s *subscription) Done() <-chan struct{} { return s.done }

func (s *subscription) end() {
	s.cancel()
	close(s.idle)
	s.running.Wait()
	close(s.done)
	s.manager.life.leave()
}

// nswgoEvent copies the event and hands it off, so that the core's thread never runs a handler.
//
//export nswgoEvent
func nswgoEvent(self C.uintptr_t, event *C.nsw_object, tenant *C.nswgo_tenant) {
	s := cgo.Handle(self).Value().(*subscription)
	next := job{readEvent(object{event}, tenant), tenant.delivery, uint64(tenant.generation)}
	select {
	case s.idle <- next:
	default:
		s.running.Add(1)
		go s.work(next)
	}
}

// work stays a moment for more jobs, since growing a new stack for each slows a first sync.
func (s *subscription) work(next job) {
	defer s.running.Done()
	guard, patience := newWatchdog(s), time.NewTimer(workerPatience)
	for more := true; more; {
		s.deliver(next, guard)
		patience.Reset(workerPatience)
		select {
		case next, more = <-s.idle:
		case <-patience.C:
			return
		}
	}
}

//export nswgoRelease
func nswgoRelease(self C.uintptr_t) {
	go cgo.Handle(self).Value().(*subscription).end()
	cgo.Handle(self).Delete()
}

var errExited = errors.New("the handler ended its goroutine")

func (s *subscription) deliver(job job, guard *watchdog) {
	event := job.event
	outcome, message := C.nsw_outcome(C.NSW_OUTCOME_RETRY), errExited.Error()
	defer func() {
		if value := recover(); value != nil {
			message = fmt.Sprint("the handler panicked: ", value)
			s.manager.logger.log(C.NSW_LOG_ERROR, "a subscriber panicked",
				"subscriber", s.name, "tenant", event.Record.Name, "panic", value, "stack", string(debug.Stack()))
		}
		var text *C.char
		if outcome != C.NSW_OUTCOME_DONE {
			text = C.CString(strings.ReplaceAll(message, "\x00", `\0`))
			defer C.free(unsafe.Pointer(text))
		}
		// This fails only once the subscription has ended, and then nobody waits for it.
		C.nsw_complete(s.manager.handle, job.delivery, outcome, text, nil)
	}()

	s.manager.catchUpTo(job.generation)
	guard.arm(job.delivery, event.Record.Name)
	defer guard.disarm()
	err := s.tell(event)
	if err == nil {
		outcome = C.NSW_OUTCOME_DONE
		return
	}
	// Inside the recover, since a nil pointer in an error panics here.
	if message = err.Error(); nswatch.IsFinal(err) {
		outcome = C.NSW_OUTCOME_FINAL
	}
}

func (s *subscription) tell(event nswatch.NamespaceEvent) error {
	name := event.Record.Name
	tenant := s.contextOf(name)
	if event.Type != nswatch.NamespaceEventReleased {
		tenant.removed = event.Type == nswatch.NamespaceEventRemoved
		return s.handler.OnNamespaceEvent(tenant, event)
	}
	if hearsReleases(s.handler) || tenant.removed {
		s.endContext(name)
		return s.handler.OnNamespaceEvent(s.ctx, event)
	}
	// Under track-only, the release is the only news of a deleted namespace.
	err := s.handler.OnNamespaceRemove(tenant, event.Record)
	if err == nil || nswatch.IsFinal(err) {
		s.endContext(name)
	}
	return err
}

func (s *subscription) contextOf(name string) *tenantContext {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[name] == nil {
		s.tenants[name] = &tenantContext{parent: s}
	}
	return s.tenants[name]
}

func (s *subscription) endContext(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tenant := s.tenants[name]; tenant != nil {
		tenant.end()
		delete(s.tenants, name)
	}
}

// inHandler reports whether this goroutine is running a handler. A mark on the
// context cannot say: a handler may pass another context, and must not wait for
// itself; a goroutine that it started keeps the context, and must wait.
func inHandler() bool {
	deliver := runtime.FuncForPC(reflect.ValueOf((*subscription).deliver).Pointer()).Name()
	var callers [64]uintptr
	for skip, n := 0, len(callers); n == len(callers); skip += n {
		n = runtime.Callers(skip, callers[:])
		// deliver has a defer, so it is never inlined.
		if slices.ContainsFunc(callers[:n], func(pc uintptr) bool { return runtime.FuncForPC(pc-1).Name() == deliver }) {
			return true
		}
	}
	return false
}
