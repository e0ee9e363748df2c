package informers_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/tools/cache"

	"nswatch/informers"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

// never is the resync period: zero would stop the virtual clock.
const never = 24 * time.Hour

var modes = map[string]informers.Mode{"cluster": informers.Cluster, "namespaced": informers.Namespaced}

// inEveryMode runs test on a virtual clock, in both modes, with and without streaming lists.
func inEveryMode(t *testing.T, test func(*testing.T, informers.Mode)) {
	for name, mode := range modes {
		for _, streaming := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/streaming=%t", name, streaming), func(t *testing.T) {
				featuretesting.SetFeatureDuringTest(t, features.WatchListClient, streaming)
				faketime.Test(t, func(t *testing.T) { test(t, mode) })
			})
		}
	}
}

// settle lets a virtual minute pass, which is longer than any backoff.
func settle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}

type seen struct {
	verb   string
	object *corev1.ConfigMap
}

// witness runs an informer, and keeps what its handler hears.
type witness struct {
	t        *testing.T
	informer cache.SharedIndexInformer
	stop     func()
	mu       sync.Mutex
	events   []seen
	failures []error
}

func observe(t *testing.T, informer cache.SharedIndexInformer) *witness {
	w := &witness{t: t, informer: informer}
	note := func(verb string, object any) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if real, ok := object.(*corev1.ConfigMap); ok {
			w.events = append(w.events, seen{verb, real})
		} else {
			t.Errorf("%s of a %T, not of a real object", verb, object)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note("add", object) },
		UpdateFunc: func(_, object any) { note("update", object) },
		DeleteFunc: func(object any) { note("delete", object) },
	})
	testutil.Check(t, err)
	testutil.Check(t, informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.failures = append(w.failures, err)
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(w.stop)
	return w
}

func follow(t *testing.T, s *server, scope *informers.Scope, mode informers.Mode) *witness {
	return observe(t, informers.New(scope, s.source, &corev1.ConfigMap{}, informers.Options{Resync: never, Mode: mode}))
}

func (w *witness) take() []seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.events
	w.events = nil
	return events
}

func (w *witness) lastFailure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.failures) == 0 {
		return nil
	}
	return w.failures[len(w.failures)-1]
}

// expect settles, and checks the new events as "verb namespace/name@generation",
// sorted by object and otherwise in order.
func (w *witness) expect(want ...string) {
	w.t.Helper()
	settle()
	events := w.take()
	slices.SortStableFunc(events, func(a, b seen) int { return slices.Compare([]byte(keyOf(a.object)), []byte(keyOf(b.object))) })
	var got []string
	for _, event := range events {
		got = append(got, fmt.Sprintf("%s %s@%d", event.verb, keyOf(event.object), event.object.Generation))
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("heard %q, want %q", got, want)
	}
}

func TestJoinArrivesAsAddsAndLeaveAsDeletes(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces("a")
		s.put("a/x", "b/x", "b/y", "stranger/x")
		w := follow(t, s, scope, mode)
		w.expect("add a/x@1")
		if streaming := features.FeatureGates().Enabled(features.WatchListClient); streaming != (s.streamedLists > 0) {
			t.Errorf("%d streamed lists with streaming=%t", s.streamedLists, streaming)
		}

		scope.Add("b")
		w.expect("add b/x@1", "add b/y@1")
		s.put("b/x", "stranger/x")
		w.expect("update b/x@2")

		scope.Remove("b")
		w.expect("delete b/x@2", "delete b/y@1")
		s.put("b/x")
		w.expect()
		if _, watches := s.counts(); watches != 1 {
			t.Errorf("%d watches for one namespace", watches)
		}
		w.stop()
		settle()
		if _, watches := s.counts(); watches != 0 {
			t.Errorf("%d watches outlive the informer", watches)
		}
	})
}

func TestRelistReportsWhatWasMissed(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s := newServer()
		s.put("a/changed", "a/deleted", "a/remade", "a/same")
		w := follow(t, s, informers.Namespaces("a"), mode)
		settle()
		w.take()

		s.lag()
		s.delete("a/deleted")
		s.delete("a/remade")
		s.put("a/changed", "a/new", "a/remade")
		s.expire()
		w.expect("update a/changed@2", "delete a/deleted@1", "add a/new@1", "delete a/remade@1", "add a/remade@1")
	})
}

func TestChangesDuringAJoinsListFollowIt(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces()
		s.put("a/x", "a/y")
		s.listTakes = time.Second
		w := follow(t, s, scope, mode)
		w.expect()

		scope.Add("a")
		synctest.Wait()
		s.put("a/x", "a/x")
		s.delete("a/y")
		w.expect("add a/x@1", "update a/x@2", "update a/x@3", "add a/y@1", "delete a/y@1")
	})
}

func TestLaggingWatchDoesNotUndoAJoin(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces()
		s.put("a/x")
		w := follow(t, s, scope, mode)
		w.expect()

		s.lag()
		s.put("a/x", "a/x", "a/brief")
		s.delete("a/brief")
		scope.Add("a")
		w.expect("add a/x@3")
		s.catchUp()
		w.expect()
	})
}

func TestRestoredBackupIsFollowed(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces()
		s.put("a/x", "a/x", "a/x", "a/lost")
		w := follow(t, s, scope, mode)
		w.expect()
		scope.Add("a")
		w.expect("add a/lost@1", "add a/x@3")

		s.do(func() { s.log, s.epoch = s.log[:1], s.epoch+1 })
		w.expect("delete a/lost@1", "update a/x@1")
		s.put("a/x")
		w.expect("update a/x@2")
	})
}

func TestHasSyncedWaitsOutAnOutage(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s := newServer()
		s.put("a/x", "b/x")
		s.down = true
		w := follow(t, s, informers.Namespaces("a", "b"), mode)
		w.expect()
		if w.informer.HasSynced() {
			t.Fatal("synced without a list")
		}
		s.do(func() { s.down = false })
		cache.WaitForCacheSync(t.Context().Done(), w.informer.HasSynced)
		if keys := w.informer.GetStore().ListKeys(); len(keys) != 2 {
			t.Fatalf("synced with %q", keys)
		}
	})
}

func TestForbiddenTenantHoldsUpNoOther(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s := newServer()
		s.put("a/x", "barred/x", "lagging/x")
		s.forbidden = map[string]bool{"barred": true, "lagging": true}
		time.AfterFunc(100*time.Millisecond, func() { s.do(func() { delete(s.forbidden, "lagging") }) })
		w := follow(t, s, informers.Namespaces("a", "barred", "lagging"), informers.Namespaced)

		began := time.Now()
		cache.WaitForCacheSync(t.Context().Done(), w.informer.HasSynced)
		if keys := w.informer.GetStore().ListKeys(); len(keys) != 2 || time.Since(began) > 3*time.Second {
			t.Fatalf("synced after %v with %q", time.Since(began), keys)
		}
		w.expect("add a/x@1", "add lagging/x@1")
		if err := w.lastFailure(); !apierrors.IsForbidden(err) {
			t.Errorf("the error handler heard %v", err)
		}
		if lists, _ := s.counts(); lists > 30 {
			t.Errorf("%d lists in a minute", lists)
		}

		s.do(func() { delete(s.forbidden, "barred") })
		w.expect("add barred/x@1")
	})
}

func TestFailingJoinHoldsUpNoOther(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, scope := newServer(), informers.Namespaces()
		w := follow(t, s, scope, informers.Cluster)
		for i := range 20 {
			s.put(fmt.Sprintf("barred%d/x", i))
			s.do(func() { s.forbidden[fmt.Sprint("barred", i)] = true })
		}
		s.put("a/x")
		w.expect()
		for i := range 20 {
			scope.Add(fmt.Sprint("barred", i))
		}
		scope.Add("a")
		w.expect("add a/x@1")
		if err := w.lastFailure(); !apierrors.IsForbidden(err) {
			t.Errorf("the error handler heard %v", err)
		}
	})
}

func TestEmptyTenantsCostNoRequest(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, scope := newServer(), informers.Namespaces()
		w := follow(t, s, scope, informers.Cluster)
		w.expect()
		s.put("t7/x")
		s.delete("t7/x")
		w.expect()
		for i := range 1000 {
			scope.Add(fmt.Sprint("t", i))
		}
		s.put("t999/x")
		w.expect("add t999/x@1")
		if lists, watches := s.counts(); lists != 1 || watches != 1 {
			t.Errorf("%d lists and %d watches, want one of each", lists, watches)
		}
	})
}

func TestAlsoNamespacesOutlastTheScope(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces("work", "")
		s.put("work/x", "more/x", "stranger/x")
		options := informers.Options{Resync: never, Mode: mode, AlsoNamespaces: []string{"work", "more", ""}}
		w := observe(t, informers.New(scope, s.source, &corev1.ConfigMap{}, options))
		w.expect("add more/x@1", "add work/x@1")
		scope.Remove("work")
		w.expect()
	})
}

func TestNewInformerFollowsFromOneListWatch(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, scope := newServer(), informers.Namespaces()
		s.put("a/x", "b/x", "/cluster-scoped")
		w := observe(t, scope.NewInformer(s.source(""), &corev1.ConfigMap{}, never, nil))
		w.expect("add /cluster-scoped@1")
		scope.Add("a")
		w.expect("add a/x@1")
	})
}

func TestTransformMayStripIdentity(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s := newServer()
		s.put("a/x")
		informer := informers.New(informers.Namespaces("a"), s.source, &corev1.ConfigMap{}, informers.Options{Resync: never, Mode: mode})
		testutil.Check(t, informer.SetTransform(func(object any) (any, error) {
			o := object.(*corev1.ConfigMap)
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, Generation: 10 * o.Generation}}, nil
		}))
		w := observe(t, informer)
		w.expect("add a/x@10")
		s.expire()
		w.expect()
		s.put("a/x")
		s.delete("a/x")
		w.expect("update a/x@20", "delete a/x@20")
		if informer.SetTransform(nil) == nil {
			t.Error("a running informer accepted a transform")
		}
	})
}

func TestCheckSyncedSaysWhenANamespacesObjectsAreInTheStore(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode informers.Mode) {
		s, scope := newServer(), informers.Namespaces()
		s.put("a/x", "barred/x")
		s.forbidden["barred"] = true
		w := follow(t, s, scope, mode)
		w.expect()
		for range 2 {
			scope.Remove("a")
			scope.Add("barred")
			scope.Add("a")
			for scope.CheckSynced("a") != nil {
				runtime.Gosched()
			}
			if _, stored, _ := w.informer.GetStore().GetByKey("a/x"); !stored {
				t.Fatal("synced without its object")
			}
		}
		scope.Add("empty")
		settle()
		testutil.Check(t, scope.CheckSynced("empty"))
		if scope.CheckSynced("barred") == nil || scope.CheckSynced("stranger") == nil {
			t.Error("a namespace that was never read is synced")
		}

		// With no watch, a namespace that looks empty may not be.
		s.do(func() { s.down = true })
		s.expire()
		settle()
		s.put("unseen/x")
		scope.Add("unseen")
		settle()
		if scope.CheckSynced("unseen") == nil {
			t.Error("synced during an outage")
		}
		s.do(func() { s.down = false })
		settle()
		testutil.Check(t, scope.CheckSynced("unseen"))
	})
}
