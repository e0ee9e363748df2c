package informers_test

import (
	"testing"
	"time"

	"nswatch/informers"
	"nswatch/internal/faketime"
)

func (s *server) requireWatches(t *testing.T, want int) {
	t.Helper()
	if _, watches := s.counts(); watches != want {
		t.Fatalf("%d watches, want %d", watches, want)
	}
}

func TestAutoFollowsTheRightsThatItHas(t *testing.T) {
	inEveryMode(t, func(t *testing.T, _ informers.Mode) {
		s, scope := newServer(), informers.Namespaces("a", "b")
		s.put("a/x", "b/x", "late/x", "stranger/x")
		s.forbidden[""] = true
		w := follow(t, s, scope, informers.Auto)
		time.Sleep(time.Second / 2)
		if !w.informer.HasSynced() {
			t.Error("a refusal delays the start")
		}
		w.expect("add a/x@1", "add b/x@1")
		s.requireWatches(t, 2)
		before := s.requests()
		time.Sleep(10 * time.Minute)
		if n := s.requests() - before; n > 10 || w.lastFailure() != nil {
			t.Errorf("%d requests in ten idle minutes, and the error handler heard %v", n, w.lastFailure())
		}

		// A change of mode must not go back to what a stale cache has.
		s.put("a/x", "a/new")
		w.expect("add a/new@1", "update a/x@2")
		s.do(func() { s.staleBy, s.forbidden[""] = 2, false })
		scope.Add("late")
		time.Sleep(3 * time.Second)
		s.requireWatches(t, 1)
		w.expect("add late/x@1")

		s.do(func() { s.forbidden[""], s.forbidden["late"] = true, true })
		s.expire()
		w.expect()
		s.requireWatches(t, 2)
		s.put("b/x")
		w.expect("update b/x@2")
		scope.Remove("late")
		w.expect("delete late/x@1")
	})
}

func TestAutoOutwaitsAServerThatIsStarting(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s := newServer()
		w := follow(t, s, informers.Namespaces("a", "b"), informers.Auto)
		w.expect()
		s.do(func() { s.forbidden[""] = true })
		s.expire()
		time.Sleep(3 * time.Second)
		s.requireWatches(t, 0)
		s.do(func() { clear(s.forbidden) })
		w.expect()
		s.requireWatches(t, 1)
	})
}
