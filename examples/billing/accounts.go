package main

import (
	"context"
	"log"
	"maps"
	"sync"
	"time"

	"nswatch"
)

// reasonMissed closes an account whose tenant went unseen, at some time before the entry's.
const reasonMissed nswatch.RemovalReason = "missed"

// recheck is the time between looks at the inherited accounts.
var recheck = time.Second

type accounts struct {
	mu   sync.Mutex
	book *ledger
	// inherited holds the accounts that an earlier run left open, and that this
	// one has not heard of. No removal will come for them.
	inherited map[string]string
}

// follow feeds the ledger until the manager closes. It returns once each
// account that was open at the start has been found again, or closed.
func follow(ctx context.Context, manager nswatch.NamespaceManager, book *ledger) error {
	a := &accounts{book: book, inherited: maps.Clone(book.open)}
	if _, err := manager.Subscribe("billing", nswatch.Funcs{EventFunc: a.handle}); err != nil {
		return err
	}
	// Until the first list is in, every tenant would seem to have gone.
	if err := manager.WaitSynced(ctx); err != nil {
		return err
	}
	// One pass is not enough: a listed tenant that goes before its add is
	// delivered is never heard of either.
	for {
		left, err := a.closeMissed(manager)
		if err != nil {
			log.Printf("will try again: %v", err)
		} else if left == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(recheck):
		}
	}
}

// handle returns the ledger's error, so that the event comes again.
func (a *accounts) handle(_ context.Context, event nswatch.NamespaceEvent) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	name, uid := event.Record.Name, event.Record.UID
	held, isOpen := a.book.open[name]
	switch event.Type {
	case nswatch.NamespaceEventAdded:
		if isOpen && held != uid {
			if err := a.book.append(entry{event.Time, closed, name, held, nswatch.ReasonRecreated}); err != nil {
				return err
			}
		}
		delete(a.inherited, name)
		if held != uid {
			return a.book.append(entry{event.Time, opened, name, uid, ""})
		}
	case nswatch.NamespaceEventRemoved:
		if held == uid {
			return a.book.append(entry{event.Time, closed, name, uid, event.Record.Reason})
		}
	}
	return nil
}

// closeMissed closes the inherited accounts that have no tenant, and counts the rest.
func (a *accounts) closeMissed(tenants nswatch.Tenants) (left int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, uid := range a.inherited {
		if tenants.IsTenant(name) {
			continue
		}
		if err := a.book.append(entry{time.Now(), closed, name, uid, reasonMissed}); err != nil {
			return len(a.inherited), err
		}
		delete(a.inherited, name)
	}
	return len(a.inherited), nil
}
