package router

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch/bundle"
)

// This file keeps one tenant's objects from ending or holding up the building of the route table.

// longestDebounce is how long changes that keep coming may put a table off.
const longestDebounce = 200 * time.Millisecond

// Promptly bounds a debouncer that starts its wait anew with every call.
func Promptly(debounce func(func())) func(func()) {
	var mu sync.Mutex
	var since time.Time
	return func(request func()) {
		mu.Lock()
		defer mu.Unlock()
		if since.IsZero() {
			since = time.Now()
		} else if time.Since(since) > longestDebounce {
			return
		}
		debounce(func() {
			mu.Lock()
			since = time.Time{}
			mu.Unlock()
			request()
		})
	}
}

// Pointer is to one of Fission's objects.
type Pointer[T any] interface {
	*T
	metav1.Object
}

type version struct {
	uid        types.UID
	generation int64
}

// Prepare orders and thins out what the next table is built from, since the first match gets a call.
// It has build make a table of the new triggers alone, and leaves out any that makes it panic.
// One goroutine builds the tables, and only that may call it.
func Prepare[T, F any, PT Pointer[T], PF Pointer[F]](r *Router, triggers *[]T, functions *[]F, build func()) {
	all, called := *triggers, *functions
	*functions = nil
	builds := func(some []T) bool {
		*triggers = some
		_, err := bundle.Recovering(r.Logger, func() (any, error) { build(); return nil, nil })
		return err == nil
	}
	versionOf := func(trigger *T) version { return version{PT(trigger).GetUID(), PT(trigger).GetGeneration()} }
	isSafe, isStatic := map[version]bool{}, map[string]bool{}
	var routable, untried []T
	for _, trigger := range all {
		// Fission would log that with every table.
		if r.gate.Load().lacksFunction(cache.MetaObjectToName(PT(&trigger))) {
			continue
		}
		routable = append(routable, trigger)
		if was, isTried := r.tables.isSafe[versionOf(&trigger)]; isTried {
			isSafe[versionOf(&trigger)] = was
		} else {
			untried = append(untried, trigger)
		}
	}
	allBuild := len(untried) == 0 || builds(untried)
	for i := range untried {
		isSafe[versionOf(&untried[i])] = allBuild || builds(untried[i:i+1])
		if !isSafe[versionOf(&untried[i])] {
			r.Warn(triggerKind, PT(&untried[i]), "InvalidRoute", "The router skips this trigger, since Fission panics on it")
		}
	}
	r.tables.isSafe = isSafe
	routable = slices.DeleteFunc(routable, func(trigger T) bool { return !isSafe[versionOf(&trigger)] })
	// As from v1.26. A tenant's own host is thus not shadowed by others' routes with no host.
	routable = last(routable, func(trigger T) bool { return !r.gate.Load().hasHost(cache.MetaObjectToName(PT(&trigger))) })
	// A tenant's route that overlaps a static one is the narrower.
	*triggers = last(routable, func(trigger T) bool {
		namespace := PT(&trigger).GetNamespace()
		if _, isKnown := isStatic[namespace]; !isKnown {
			isStatic[namespace] = r.IsStatic(namespace)
		}
		return isStatic[namespace]
	})
	*functions = DefaultLast(called, func(function F) string { return PF(&function).GetNamespace() })
}

// DefaultLast orders the routes under /fission-function/. Those of the namespace default name
// no namespace, so one of them could otherwise take the calls of a tenant with its name.
func DefaultLast[T any](routes []T, namespace func(T) string) []T {
	return last(routes, func(route T) bool { return namespace(route) == metav1.NamespaceDefault })
}

func last[T any](all []T, goesLast func(T) bool) []T {
	var first, rest []T
	for _, one := range all {
		if goesLast(one) {
			rest = append(rest, one)
		} else {
			first = append(first, one)
		}
	}
	return append(first, rest...)
}

// Recovered reports a panic that one trigger has caused.
func (r *Router) Recovered(trigger metav1.Object, cause any) {
	r.Logger.Error("recovered from a panic", "panic", cause, "stack", string(debug.Stack()))
	r.Warn(triggerKind, trigger, "InvalidRoute", fmt.Sprint("The router skips this trigger, since Fission panics on it: ", cause))
}

// statuses has the latest write that waits for each trigger, by namespace.
type statuses struct {
	mu      sync.Mutex
	waiting map[string]map[string]func(context.Context)
}

type writingKey struct{}

// WritesLater takes the writing of a trigger's status out of the building of the table, and
// gives each tenant a queue. It reports false when write asks in its turn.
func (r *Router) WritesLater(ctx context.Context, trigger metav1.Object, write func(context.Context)) bool {
	if ctx.Value(writingKey{}) != nil {
		return false
	}
	s, namespace := &r.statuses, trigger.GetNamespace()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[namespace] == nil {
		s.waiting[namespace] = map[string]func(context.Context){}
		go func() {
			for write := s.next(namespace); write != nil; write = s.next(namespace) {
				ctx, cancel := context.WithTimeout(context.WithValue(r.Context, writingKey{}, true), 40*time.Second)
				_, _ = bundle.Recovering(r.Logger, func() (any, error) { write(ctx); return nil, nil })
				cancel()
			}
		}()
	}
	s.waiting[namespace][trigger.GetName()] = write
	return true
}

func (s *statuses) next(namespace string) func(context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, write := range s.waiting[namespace] {
		delete(s.waiting[namespace], name)
		return write
	}
	delete(s.waiting, namespace)
	return nil
}
