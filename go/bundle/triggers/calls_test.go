//go:build cgo

package triggers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

func start(t *testing.T, kind string, keys ...string) (*rig.Rig, *Triggers) {
	r := rig.New(t, nswatch.RoleTimer)
	triggers := New(r.Runtime)
	r.Open(t).RunPods(t, kind, keys...)
	return r, triggers
}

func in(namespace, name string) metav1.Object {
	return &metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func awaitWarning(t *testing.T, r *rig.Rig, reason string) {
	testutil.Eventually(t, func() bool {
		events, err := r.Client.CoreV1().Events("a").List(t.Context(), metav1.ListOptions{})
		return err == nil && slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return event.Reason == reason })
	})
}

func TestFunctionThatNeverAnswersHoldsUpOnlyItsTrigger(t *testing.T) {
	r, triggers := start(t, "TimeTrigger", "a/tick", "static/tick")
	fire := func(namespace string, call func()) {
		triggers.InTurn(triggers.For(t.Context(), Trigger{"TimeTrigger", in(namespace, "tick")}), call)
	}
	answer, heard := make(chan struct{}), make(chan int, 1000)
	for i := range 1000 {
		fire("a", func() { heard <- i; <-answer })
		if i == 0 {
			<-heard
		}
	}
	var neighbours sync.WaitGroup
	for range 2 * callsWaiting {
		neighbours.Add(1)
		fire("static", neighbours.Done)
	}
	neighbours.Wait()
	awaitWarning(t, r, "CallsSkipped")

	close(answer)
	for want := 1; want <= callsWaiting; want++ {
		if got := <-heard; got != want {
			t.Fatalf("call %d came in place of %d", got, want)
		}
	}
	if left := triggers.backlog.length(triggerID{namespace: "a"}); left+len(heard) > 0 {
		t.Errorf("%d more calls waited", left+len(heard))
	}
}

func TestWatchWaitsForItsFunctionAndLosesNoEvent(t *testing.T) {
	_, triggers := start(t, "KubernetesWatchTrigger", "a/watch")
	trigger, heard := Trigger{"KubernetesWatchTrigger", in("a", "watch")}, make(chan int)
	go func() {
		for i := range 100 {
			triggers.InTurn(triggers.For(t.Context(), trigger), func() { heard <- i })
		}
	}()
	for want := range 100 {
		if got, ahead := <-heard, triggers.backlog.length(trigger.id()); got != want || ahead > eventsWaiting {
			t.Fatalf("event %d came in place of %d, with %d waiting", got, want, ahead)
		}
	}
}

func TestRefusedTopicIsTriedAgainAfterARestAndCanBeUnsubscribed(t *testing.T) {
	r, triggers := start(t, queueTrigger, "a/queue")
	ctx, unsubscribe := context.WithCancel(t.Context())
	var sessions, closed atomic.Int32
	go func() {
		for ctx.Err() == nil {
			_ = triggers.Consume(ctx, in("a", "queue"),
				func() error { sessions.Add(1); return errors.New("not authorized") },
				func() error { closed.Add(1); return nil })
		}
	}()
	awaitWarning(t, r, "Failed")
	if sessions.Load() > 10 {
		t.Errorf("%d sessions were begun", sessions.Load())
	}
	unsubscribe()
	testutil.Eventually(t, func() bool { return closed.Load() == 1 })
}

func TestWorkerWaitsForNoConsumerForEver(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		began, never := time.Now(), make(chan bool)
		AwaitSession(never)
		testutil.Check(t, Unsubscribe(func() error { <-never; return nil }))
		if waited := time.Since(began); waited != subscribePatience+unsubscribePatience {
			t.Errorf("it waited %v", waited)
		}
		close(never)
		synctest.Wait()
	})
}

func TestTriesOfAMessageEndWithItsTrigger(t *testing.T) {
	_, triggers := start(t, queueTrigger, "a/queue")
	edited := &metav1.ObjectMeta{Namespace: "a", Name: "queue", Generation: 2}
	got := fmt.Sprint(triggers.MayTry(in("a", "queue"), 1), triggers.MayTry(in("a", "gone"), 0), triggers.MayTry(in("a", "gone"), 1),
		triggers.MayTry(edited, 1), triggers.MayTry(in("static", "gone"), 1000))
	if got != "true true false false true" {
		t.Error(got)
	}
}

func TestConsumersCountErrorsApart(t *testing.T) {
	_, triggers := start(t, queueTrigger)
	var consumers sync.WaitGroup
	for uid := range 8 {
		consumers.Go(func() {
			for want := range 100 {
				counts := triggers.ErrorCounts(&metav1.ObjectMeta{UID: types.UID(fmt.Sprint(uid))}, "failed")
				if counts["failed"]++; counts["failed"] != want+1 {
					t.Errorf("the count is %v, want %d", counts, want+1)
				}
			}
		})
	}
	consumers.Wait()
}

func TestTenantCannotTakeAnothersToolOrItsCalls(t *testing.T) {
	r, triggers := start(t, "Function", "a/new")
	exposed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "exposed", Generation: 2}}
	exposed.Status.Conditions = []corev1.PodCondition{{Type: "ToolExposed", Status: corev1.ConditionTrue, ObservedGeneration: 2}}
	edited := exposed.DeepCopy()
	edited.Name, edited.Generation = "edited", 3
	testutil.Check(t, errors.Join(r.InformerOf("Function").GetStore().Add(exposed), r.InformerOf("Function").GetStore().Add(edited)))
	yields := func(name, holder string) bool {
		return triggers.YieldsTool(false, cache.NewObjectName("a", name), holder)
	}
	if got := fmt.Sprint(yields("new", "b"), yields("edited", "b"), yields("exposed", "b"), yields("new", "a")); got != "true true false false" {
		t.Error(got)
	}
	shared := make(chan struct{}, 1)
	triggers.ToolSlots("a", shared) <- struct{}{}
	if len(triggers.ToolSlots("a", shared)) != 1 || len(triggers.ToolSlots("b", shared)) != 0 || triggers.ToolSlots("static", shared) != shared {
		t.Error("the tenants' slots are not apart")
	}
}
