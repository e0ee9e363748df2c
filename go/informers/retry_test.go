package informers_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatch/informers"
	"nswatch/internal/faketime"
)

func (s *server) requests() (n int) {
	s.do(func() { n = s.lists + s.streamedLists + s.refusedWatches })
	return n
}

func TestTryThatIsSlowToFailIsReportedAndBacksOff(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s := newServer()
		s.failure, s.listTakes = errors.New("dial timeout"), 11*time.Second
		w := follow(t, s, informers.Namespaces("a"), informers.Cluster)
		time.Sleep(10 * time.Minute)
		if !errors.Is(w.lastFailure(), s.failure) || s.requests() > 35 {
			t.Errorf("after %d lists, the error handler has heard %v", s.requests(), w.lastFailure())
		}
	})
}

func TestBusyServerIsLeftAloneForAsLongAsItAsks(t *testing.T) {
	for what, isRunning := range map[string]bool{"the first list": false, "a join": true} {
		t.Run(what, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, mode informers.Mode) {
				s, scope := newServer(), informers.Namespaces()
				s.put("a/x")
				busy := func() { s.do(func() { s.failure = apierrors.NewTooManyRequests("busy", 40) }) }
				if !isRunning {
					busy()
				}
				w := follow(t, s, scope, mode)
				before := 0
				if isRunning {
					w.expect()
					busy()
					before = s.requests()
				}
				scope.Add("a")
				time.Sleep(39 * time.Second)
				if n := s.requests() - before; n != 1 {
					t.Errorf("%d requests, want one", n)
				}
				s.do(func() { s.failure = nil })
				w.expect("add a/x@1")
			})
		})
	}
}

func TestFailingTenantsShareOneBudgetAndRecoverPromptly(t *testing.T) {
	const tenants = 500
	for _, mode := range modes {
		faketime.Test(t, func(t *testing.T) {
			s, scope := newServer(), informers.Namespaces()
			w := follow(t, s, scope, mode)
			s.put("new/x")
			for i := range tenants {
				s.do(func() { s.forbidden[fmt.Sprint("t", i)] = true })
				s.put(fmt.Sprintf("t%d/x", i))
			}
			w.expect()
			for i := range tenants {
				scope.Add(fmt.Sprint("t", i))
			}
			settle()
			before := s.requests()
			settle()
			if n := s.requests() - before; n > 11*60 {
				t.Errorf("%d retries in a minute", n)
			}

			s.do(func() { s.forbidden["new"] = true })
			scope.Add("new")
			time.Sleep(5 * time.Millisecond)
			s.do(func() { delete(s.forbidden, "new") })
			time.Sleep(50 * time.Millisecond)
			if n := len(w.informer.GetStore().ListKeys()); n != 1 {
				t.Errorf("the new tenant waits behind the others: %d objects", n)
			}

			s.do(func() { clear(s.forbidden) })
			time.Sleep(20 * time.Second)
			if n := len(w.informer.GetStore().ListKeys()); n != tenants+1 {
				t.Errorf("%d objects once the cause has gone", n)
			}
		})
	}
}
