package fair

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

func queueOf(workers, share int, items string) *Queue[string] {
	q := NewQueue("", Shares{workers, func(string) int { return share }}, func(item string) string {
		tenant, _, _ := strings.Cut(item, "/")
		return tenant
	})
	for item := range strings.FieldsSeq(items) {
		q.Add(item)
	}
	return q
}

// take gets all that is offered, and finishes none.
func take(q *Queue[string]) (items []string) {
	for q.Len() > 0 {
		item, _ := q.Get()
		items = append(items, item)
	}
	return items
}

func TestTenantsTakeTurnsAtOneWorker(t *testing.T) {
	q := queueOf(1, 1, "a/1 a/2 a/3 a/2 b/1 b/2 c/1")
	var order []string
	for q.Len() > 0 {
		item, _ := q.Get()
		order = append(order, item)
		q.Done(item)
	}
	if got := strings.Join(order, " "); got != "a/1 b/1 c/1 a/2 b/2 a/3" {
		t.Error(got)
	}
	if len(q.places)+len(q.lanes)+q.admitted != 0 {
		t.Errorf("an idle queue keeps %v and %v", q.places, q.lanes)
	}
}

func TestWorkThatNeverEndsLeavesWorkersForOthers(t *testing.T) {
	const workers = 512
	q := queueOf(workers, 5, "")
	for i := range 200 * 20 {
		q.Add(fmt.Sprint(i/20, "/", i))
	}
	stuck := take(q)
	if len(stuck) >= workers || !slices.Equal(stuck[:6], strings.Fields("0/0 0/1 0/2 0/3 0/4 1/20")) {
		t.Errorf("%d are stuck, beginning with %q", len(stuck), stuck[:6])
	}
	q.Add("neighbour/1")
	if got := take(q); !slices.Equal(got, []string{"neighbour/1"}) {
		t.Error(got)
	}
}

func TestItemAddedWhileItRunsRunsOnceMoreAfterwards(t *testing.T) {
	q := queueOf(10, 5, "a/1")
	take(q)
	q.Add("a/1")
	q.Add("a/1")
	if got := take(q); len(got) != 0 {
		t.Fatalf("%q runs twice at once", got)
	}
	q.Done("a/1")
	if got := take(q); len(got) != 1 {
		t.Error(got)
	}
}

func TestGateHoldsBackOnlyTheTenantThatIsFull(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var g Gate
		leave, err := g.Enter(t.Context(), "a", 1)
		testutil.Check(t, err)
		waiting, giveUp := context.WithCancel(t.Context())
		outcomes := make(chan error, 2)
		for _, ctx := range []context.Context{waiting, t.Context()} {
			go func() {
				leave, err := g.Enter(ctx, "a", 1)
				leave()
				outcomes <- err
			}()
		}
		other, err := g.Enter(t.Context(), "b", 1)
		testutil.Check(t, err)
		other()
		if synctest.Wait(); len(outcomes) > 0 {
			t.Fatal("two are inside")
		}
		if giveUp(); <-outcomes == nil {
			t.Error("one that gave up got in")
		}
		leave()
		testutil.Check(t, <-outcomes)
		if len(g.doors) != 0 {
			t.Errorf("an idle gate keeps %v", g.doors)
		}
	})
}
