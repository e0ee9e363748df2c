package informers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"nswatch"
)

// Scope is a changing set of namespaces. Any number of informers may share one,
// and its methods may be called from any goroutine.
type Scope struct {
	// complete is closed once the first namespaces are in, or err is set.
	complete    chan struct{}
	err         error
	stop        func()
	retryBudget chan struct{}
	rules       *rules

	mu        sync.Mutex
	members   map[string]struct{}
	followers map[*follower]struct{}
}

func newScope() *Scope {
	return &Scope{
		complete:    make(chan struct{}),
		stop:        func() {},
		retryBudget: make(chan struct{}, failuresPerSecond),
		members:     map[string]struct{}{},
		followers:   map[*follower]struct{}{},
	}
}

// Namespaces returns a scope that starts with these names, and changes only by
// Add and Remove.
func Namespaces(names ...string) *Scope {
	s := newScope()
	for _, name := range names {
		s.Add(name)
	}
	close(s.complete)
	return s
}

// Follow returns the scope of a manager's tenants. It subscribes once, as
// "informers" (then "informers-2", and so on), however many informers share it.
// If it cannot subscribe, Err says why, and its informers log that and never sync.
func Follow(manager nswatch.NamespaceManager, options ...nswatch.SubscribeOption) *Scope {
	return newScope().follow(manager, options)
}

func (s *Scope) failed(err error) *Scope {
	s.err = fmt.Errorf("follow tenants: %w", err)
	close(s.complete)
	return s
}

func (s *Scope) follow(manager nswatch.NamespaceManager, options []nswatch.SubscribeOption) *Scope {
	subscription, err := s.subscribe(manager, options)
	if err != nil {
		return s.failed(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = func() {
		cancel()
		subscription.Unsubscribe()
	}
	go s.awaitFirstTenants(ctx, manager, subscription)
	return s
}

func (s *Scope) subscribe(manager nswatch.NamespaceManager, options []nswatch.SubscribeOption) (nswatch.Subscription, error) {
	add := func(_ context.Context, tenant nswatch.NamespaceRecord) error {
		if s.rules.leavesOut(tenant) {
			s.Remove(tenant.Name)
			return nil
		}
		s.Add(tenant.Name)
		if s.rules != nil {
			for _, f := range s.running() {
				f.judgeAgain(tenant.Name)
			}
		}
		return nil
	}
	remove := func(_ context.Context, tenant nswatch.NamespaceRecord) error {
		s.Remove(tenant.Name)
		return nil
	}
	// Under track-only, a deleted tenant is released without being removed.
	handlers := nswatch.Funcs{AddFunc: add, RemoveFunc: remove, ReleaseFunc: remove}
	if s.rules != nil {
		handlers.ResyncFunc = add
		handlers = inTurn(handlers, s.rules.Then)
	}
	for n, name := 2, "informers"; ; n, name = n+1, fmt.Sprintf("informers-%d", n) {
		subscription, err := manager.Subscribe(name, handlers, options...)
		if !errors.Is(err, nswatch.ErrConflict) {
			return subscription, err
		}
	}
}

func inTurn(first nswatch.Funcs, then nswatch.NamespaceSubscriber) nswatch.Funcs {
	if then == nil {
		return first
	}
	both := func(first, then nswatch.HandlerFunc) nswatch.HandlerFunc {
		return func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
			if err := first(ctx, tenant); err != nil {
				return err
			}
			return then(ctx, tenant)
		}
	}
	first.AddFunc = both(first.AddFunc, then.OnNamespaceAdd)
	first.ResyncFunc = both(first.ResyncFunc, then.OnNamespaceResync)
	first.RemoveFunc = both(first.RemoveFunc, then.OnNamespaceRemove)
	return first
}

// awaitFirstTenants polls, because a tenant that leaves before its add is
// delivered causes no event at all.
func (s *Scope) awaitFirstTenants(ctx context.Context, manager nswatch.NamespaceManager, subscription nswatch.Subscription) {
	defer close(s.complete)
	if err := manager.WaitSynced(ctx); err != nil {
		s.err = fmt.Errorf("wait for the first tenants: %w", err)
		return
	}
	leftOut := func(name string) bool {
		if s.rules == nil {
			return false
		}
		tenant, _ := manager.Record(name) // With no record it is no tenant either.
		return s.rules.leavesOut(tenant)
	}
	for _, name := range manager.Snapshot() {
		for !s.Has(name) && manager.IsTenant(name) && !leftOut(name) {
			select {
			case <-time.After(2 * time.Millisecond):
			case <-subscription.Done():
				s.err = fmt.Errorf("wait for the first tenants: %w", nswatch.ErrClosed)
				return
			}
		}
	}
}

// Add puts a namespace in the scope. It is idempotent, and does not wait for
// its objects. "" is ignored: it never means all namespaces.
func (s *Scope) Add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, member := s.members[name]; member || name == "" {
		return
	}
	s.members[name] = struct{}{}
	for f := range s.followers {
		f.join(name)
	}
}

// Remove takes a namespace out of the scope, and ends its watches. It is idempotent.
func (s *Scope) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, member := s.members[name]; !member {
		return
	}
	delete(s.members, name)
	for f := range s.followers {
		f.leave(name)
	}
}

// Has reports whether the namespace is in the scope.
func (s *Scope) Has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, member := s.members[name]
	return member
}

// CheckSynced is HasSynced for one namespace. It returns nil if the store of every
// running informer of this scope has that namespace's existing objects, and
// otherwise an error that names one that lacks them. It makes no request.
func (s *Scope) CheckSynced(name string) error {
	for _, f := range s.running() {
		if !f.stored(name) {
			return fmt.Errorf("the informer of %T has not read the namespace %q yet", f.example, name)
		}
	}
	return nil
}

func (s *Scope) running() []*follower {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.followers))
}

// Err returns the reason why the scope never got its first tenants, or nil.
func (s *Scope) Err() error {
	select {
	case <-s.complete:
		return s.err
	default:
		return nil
	}
}

// Stop ends the subscription that Follow made, as closing the manager does. The
// scope keeps the namespaces that it has.
func (s *Scope) Stop() { s.stop() }

// attach tells f of every member, now and until detach.
func (s *Scope) attach(f *follower) (detach func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.followers[f] = struct{}{}
	for name := range s.members {
		f.join(name)
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.followers, f)
	}
}
