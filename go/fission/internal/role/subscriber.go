// Package role implements the adapters of Fission's roles.
package role

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"nswatch"
	"nswatch/fission"
)

// Step is one component's part in adding and removing a tenant.
type Step struct {
	Name string
	fission.Hooks
	// Gate holds the later steps back until this one has succeeded.
	Gate bool
	// Repeat runs Add again on a resync.
	Repeat bool
}

type progress uint8

const (
	untouched progress = iota
	tried
	added
	suspended
)

// tenant needs no lock, since calls for one tenant never overlap.
type tenant struct {
	uid      string
	lifetime context.Context
	steps    []progress
	// active is for the Add of steps that have a Suspend. It is nil while the tenant is suspended.
	active    context.Context
	endActive context.CancelFunc
}

type subscriber struct {
	steps []Step

	mu      sync.Mutex
	tenants map[string]*tenant
}

// NewSubscriber runs the steps in order for a new tenant, and backwards for one
// that leaves. It remembers each step's success, so a retry runs only the rest.
func NewSubscriber(steps ...Step) nswatch.NamespaceSubscriber {
	s := &subscriber{steps: steps, tenants: map[string]*tenant{}}
	// Under track-only, the release is the only news of a deleted namespace.
	return nswatch.Funcs{AddFunc: s.add, ResyncFunc: s.resync, RemoveFunc: s.remove, ReleaseFunc: s.remove}
}

func (s *subscriber) track(ctx context.Context, record nswatch.NamespaceRecord) *tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tenants[record.Name]
	// A static tenant has no UID until it is seen labelled, and is the same tenant then.
	recreated := t != nil && t.uid != "" && record.UID != "" && t.uid != record.UID
	if t == nil || recreated || t.lifetime.Err() != nil {
		t = &tenant{lifetime: ctx, steps: make([]progress, len(s.steps))}
		s.tenants[record.Name] = t
	}
	t.uid = record.UID
	return t
}

func (s *subscriber) add(ctx context.Context, record nswatch.NamespaceRecord) error {
	t := s.track(ctx, record)
	var failures []error
	if record.Suspended {
		failures = s.suspend(ctx, t, record.Name)
	}
	for i, step := range s.steps {
		if t.steps[i] == added || (record.Suspended && step.Suspend != nil) {
			continue
		}
		lifetime := ctx
		if step.Suspend != nil {
			if t.active == nil {
				t.active, t.endActive = context.WithCancel(ctx)
			}
			lifetime = t.active
		}
		t.steps[i] = tried
		if err := call(lifetime, step.Name, step.Add, record.Name); err != nil {
			failures = append(failures, err)
			if step.Gate {
				break
			}
			continue
		}
		t.steps[i] = added
	}
	return combine(failures)
}

func (s *subscriber) suspend(ctx context.Context, t *tenant, namespace string) (failures []error) {
	if t.active != nil {
		t.endActive()
		t.active = nil
	}
	for i, step := range slices.Backward(s.steps) {
		if step.Suspend == nil || t.steps[i] == suspended {
			continue
		}
		t.steps[i] = suspended
		if err := call(ctx, step.Name, step.Suspend, namespace); err != nil {
			t.steps[i], failures = tried, append(failures, err)
		}
	}
	return failures
}

func (s *subscriber) resync(ctx context.Context, record nswatch.NamespaceRecord) error {
	t := s.track(ctx, record)
	for i, step := range s.steps {
		if step.Repeat && t.steps[i] == added {
			t.steps[i] = tried
		}
	}
	return s.add(ctx, record)
}

// remove goes on past a failure: a tenant left in Fission's resolver ends the
// executor once the rights to list it are gone.
func (s *subscriber) remove(ctx context.Context, record nswatch.NamespaceRecord) error {
	s.mu.Lock()
	t := s.tenants[record.Name]
	s.mu.Unlock()
	if t == nil {
		return nil
	}
	var failures []error
	for i, step := range slices.Backward(s.steps) {
		if t.steps[i] == untouched {
			continue
		}
		t.steps[i] = tried
		if err := call(ctx, step.Name, step.Remove, record.Name); err != nil {
			failures = append(failures, err)
			if !nswatch.IsFinal(err) {
				continue
			}
		}
		t.steps[i] = untouched
	}
	if !slices.Contains(t.steps, tried) {
		s.mu.Lock()
		delete(s.tenants, record.Name)
		s.mu.Unlock()
	}
	return combine(failures)
}

// call turns a panic into an error, so that the other components still hear.
func call(ctx context.Context, name string, hook fission.Hook, namespace string) (err error) {
	if hook == nil {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked: %v\n%s", name, cause, debug.Stack())
		}
	}()
	if err := hook(ctx, namespace); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// combine is final only if every failure is: one component's final error must
// not end another's retries.
func combine(failures []error) error {
	if slices.ContainsFunc(failures, func(err error) bool { return !nswatch.IsFinal(err) }) {
		for i, err := range failures {
			if nswatch.IsFinal(err) {
				failures[i] = errors.New(err.Error())
			}
		}
	}
	return errors.Join(failures...)
}
