package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

const stuckAfter = 200 * time.Millisecond

var faults = map[string]func() error{
	"failing":   func() error { return errors.New("failed on purpose") },
	"panicking": func() error { panic("on purpose") },
	"hanging":   func() error { time.Sleep(5 * stuckAfter); return nil },
}

// belief is what one subscriber has made of its events.
type belief struct {
	// Tenants maps each name to its UID.
	Tenants        map[string]string
	Events, Faults int
	// Broken lists the first promises of delivery that were not kept.
	Broken []string
}

type subscriber struct {
	// fault, if set, strikes one delivery in five.
	fault func() error
	// after, if set, must hold a tenant for as long as this one does.
	after *subscriber

	mu      sync.Mutex
	random  *rand.Rand
	running map[string]bool
	belief  belief
}

func newSubscriber(seed uint64, fault func() error, after *subscriber) *subscriber {
	return &subscriber{
		fault: fault, after: after, random: rand.New(rand.NewPCG(seed, 1)),
		running: map[string]bool{}, belief: belief{Tenants: map[string]string{}},
	}
}

func (s *subscriber) handle(_ context.Context, event nswatch.NamespaceEvent) error {
	name := event.Record.Name
	strike := s.begin(event)
	confirmed := false
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, name)
		switch {
		case confirmed && event.Type == nswatch.NamespaceEventAdded:
			s.belief.Tenants[name] = event.Record.UID
		case confirmed && event.Type == nswatch.NamespaceEventReleased:
			delete(s.belief.Tenants, name)
		}
	}()
	if strike {
		if err := s.fault(); err != nil {
			return err
		}
	}
	confirmed = true
	return nil
}

// begin checks an event against the promises, and says whether the fault strikes.
func (s *subscriber) begin(event nswatch.NamespaceEvent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, uid := event.Record.Name, event.Record.UID
	check := func(broken bool, how string) {
		if broken && len(s.belief.Broken) < 10 {
			s.belief.Broken = append(s.belief.Broken, fmt.Sprintf("%s %s/%s %s", event.Type, name, uid, how))
		}
	}
	held, holds := s.belief.Tenants[name]
	check(s.running[name], "overlaps another call")
	check(holds && held != uid, "came before the release of "+held)
	check(holds && held == uid && event.Type == nswatch.NamespaceEventAdded, "was repeated")
	check(s.after != nil && s.after.report().Tenants[name] != uid, "is out of order")

	s.running[name] = true
	s.belief.Events++
	strike := s.fault != nil && s.random.IntN(5) == 0
	if strike {
		s.belief.Faults++
	}
	return strike
}

func (s *subscriber) report() belief {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := s.belief
	report.Tenants, report.Broken = maps.Clone(report.Tenants), slices.Clone(report.Broken)
	return report
}

func TestEachBrokenPromiseIsNoticed(t *testing.T) {
	added := func(uid string) nswatch.NamespaceEvent {
		return nswatch.NamespaceEvent{Type: nswatch.NamespaceEventAdded, Record: nswatch.NamespaceRecord{Name: "a", UID: uid}}
	}
	s := newSubscriber(1, nil, newSubscriber(1, nil, nil))
	testutil.Check(t, s.handle(t.Context(), added("1")))
	s.begin(added("1"))
	s.begin(added("2"))
	broken := strings.Join(s.report().Broken, "\n")
	for _, how := range []string{"overlaps", "before the release", "repeated", "out of order"} {
		if !strings.Contains(broken, how) {
			t.Errorf("want %q among:\n%s", how, broken)
		}
	}
}
