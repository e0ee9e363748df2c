//go:build cgo

package router

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

func TestSteadyChangesDoNotPutOffATable(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var timer *time.Timer
		request := Promptly(func(then func()) {
			if timer != nil {
				timer.Stop()
			}
			timer = time.AfterFunc(20*time.Millisecond, then)
		})
		built := make(chan time.Time, 100)
		for range 200 {
			request(func() { built <- time.Now() })
			time.Sleep(5 * time.Millisecond)
		}
		last := time.Now()
		time.Sleep(time.Second)
		if len(built) < 4 || len(built) > 6 {
			t.Errorf("a second of changes brought %d tables", len(built))
		}
		for len(built) > 1 {
			<-built
		}
		if at := <-built; at.Before(last.Add(-5 * time.Millisecond)) {
			t.Error("the last change is in no table")
		}
	})
}

func standIns(keys ...string) (pods []corev1.Pod) {
	for _, key := range keys {
		name, _ := cache.ParseObjectName(key)
		pods = append(pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, UID: types.UID(key)}})
	}
	return pods
}

func keysOf(pods []corev1.Pod) (keys []string) {
	for _, pod := range pods {
		keys = append(keys, string(pod.UID))
	}
	return keys
}

func TestATableIsOrderedAndLacksOnlyTheTriggerThatPanics(t *testing.T) {
	rigged, r := open(t, Config{})
	rigged.RunPods(t, triggerKind)
	for round, wantBuilds := range []int{4, 0} {
		triggers, functions, builds := standIns("static/all", "a/bad", "a/good"), standIns("default/a", "a/f"), 0
		Prepare(r, &triggers, &functions, func() {
			if builds++; slices.Contains(keysOf(triggers), "a/bad") {
				panic("bad")
			}
		})
		got := slices.Concat(keysOf(triggers), keysOf(functions))
		if !slices.Equal(got, []string{"a/good", "static/all", "a/f", "default/a"}) || builds != wantBuilds {
			t.Errorf("round %d gave %q after %d trials", round, got, builds)
		}
	}
	testutil.Eventually(t, func() bool {
		events, _ := rigged.Client.CoreV1().Events("a").List(t.Context(), metav1.ListOptions{})
		return len(events.Items) == 1 && events.Items[0].InvolvedObject.Name == "bad"
	})
}

func TestAStatusWriteThatHangsHoldsUpNoOtherTenants(t *testing.T) {
	_, r := open(t, Config{})
	triggers, written := standIns("a/x", "b/x"), make(chan bool)
	r.WritesLater(t.Context(), &triggers[0], func(ctx context.Context) { <-ctx.Done() })
	r.WritesLater(t.Context(), &triggers[1], func(ctx context.Context) { written <- r.WritesLater(ctx, &triggers[1], nil) })
	if <-written {
		t.Error("the write was put off again")
	}
}

func TestAnObjectMadeAnewBetweenReconcilesIsReplaced(t *testing.T) {
	rigged, r := open(t, Config{Release: 26})
	informer, name := rigged.RunPods(t, functionKind, "a/x"), cache.NewObjectName("a", "x")
	r.BeginReconcile(functionKind, name)()
	before := r.IsReplaced(functionKind, name)
	testutil.Check(t, informer.GetStore().Update(&standIns("a/x")[0]))
	if before || !r.IsReplaced(functionKind, name) {
		t.Error("only a new UID replaces an object")
	}
}
