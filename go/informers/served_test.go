//go:build cgo

package informers_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/testutil"
	"nswatch/nswatchtest"
)

const (
	reported = `{"betweenTenants": {"routes": {"mode": "prefix", "pathPrefix": "/"}}}`
	enforced = `{"betweenTenants": {"enforce": true, "routes": {"mode": "prefix", "pathPrefix": "/"}}}`
)

// lines is a log, or a list of events.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, string(line))
	return len(line), nil
}

// expect waits for the lines since the last expect, each of which must hold its text.
func (l *lines) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	testutil.Eventually(t, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		got, l.all = append(got, l.all...), nil
		return len(got) >= len(want)
	})
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func route(name, path string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "fission.io/v1", "kind": "HTTPTrigger",
		"metadata": map[string]any{"namespace": "a", "name": name}, "spec": map[string]any{"relativeurl": path},
	}}
}

// routes is an informer of the tenant a's triggers, whose watch the test plays.
type routes struct {
	*watch.FakeWatcher
	scope               *informers.Scope
	heard, log, refused lines
}

func followRoutes(t *testing.T, m nswatch.NamespaceManager, listed ...unstructured.Unstructured) *routes {
	r := &routes{FakeWatcher: watch.NewFake()}
	note := func(to *lines, verb string, object any) {
		_, _ = to.Write([]byte(verb + " " + object.(metav1.Object).GetName()))
	}
	r.scope = informers.FollowServed(m, informers.Served{
		Logger:    slog.New(slog.NewTextHandler(&r.log, nil)),
		OnRefusal: func(kind string, object metav1.Object) { note(&r.refused, kind, object) },
	})
	informer := r.scope.NewInformer(&cache.ListWatch{
		ListFunc: func(metav1.ListOptions) (runtime.Object, error) {
			return &unstructured.UnstructuredList{Items: listed}, nil
		},
		WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return r.FakeWatcher, nil },
	}, &unstructured.Unstructured{}, 0, nil)
	// The rules must see what a transform takes away.
	testutil.Check(t, informer.SetTransform(func(object any) (any, error) {
		delete(object.(*unstructured.Unstructured).Object, "spec")
		return object, nil
	}))
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note(&r.heard, "add", object) },
		UpdateFunc: func(_, object any) { note(&r.heard, "update", object) },
		DeleteFunc: func(object any) { note(&r.heard, "delete", object) },
	})
	testutil.Check(t, err)
	go informer.RunWithContext(t.Context())
	return r
}

func TestRefusedObjectsAreHiddenUntilMendedOrAllowed(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.Settings(enforced)
	m.List("a")
	r := followRoutes(t, m, *route("good", "/a/f"), *route("old", "/b/f"))
	r.heard.expect(t, "add good")
	r.log.expect(t, `is not served" kind=HTTPTrigger namespace=a name=old violations=`)
	r.refused.expect(t, "HTTPTrigger old")
	testutil.Eventually(t, func() bool { return r.scope.CheckSynced("a") == nil })
	if !r.scope.Refuses(route("any", "/b/f")) || r.scope.Refuses(route("any", "/a/f")) {
		t.Error("Refuses differs from the informer")
	}

	// Neither a change that mends nothing nor a resync is logged again.
	r.Modify(route("old", "/b/f"))
	testutil.Check(t, m.DispatchResync(t.Context(), "a"))
	r.Modify(route("old", "/a/g"))
	r.Modify(route("good", "/b/f"))
	r.heard.expect(t, "add old", "delete good")
	r.log.expect(t, "name=good")
	r.refused.expect(t, "HTTPTrigger good")

	m.Settings(reported)
	r.heard.expect(t, "add good")
	r.log.expect(t, "but is served")
	m.Settings(enforced)
	r.heard.expect(t, "delete good")
	r.log.expect(t, "is not served")

	r.Delete(route("good", "/b/f"))
	r.Delete(route("old", "/a/g"))
	r.heard.expect(t, "delete old")
}

// unsure is a manager whose rules can fail.
type unsure struct {
	*nswatchtest.Manager
	failure atomic.Pointer[error]
}

func (u *unsure) CheckObject(kind string, object []byte) ([]string, bool, error) {
	if failure := u.failure.Load(); failure != nil {
		return nil, false, *failure
	}
	return u.Manager.CheckObject(kind, object)
}

func TestObjectThatCannotBeJudgedIsHiddenButNotRefused(t *testing.T) {
	m := &unsure{Manager: nswatchtest.New(t, nswatch.Options{})}
	m.List("a")
	m.failure.Store(new(error))
	*m.failure.Load() = errors.New("no settings")
	r := followRoutes(t, m, *route("x", "/a/f"))
	r.log.expect(t, "no settings")
	r.refused.expect(t)
	r.heard.expect(t)
	m.failure.Store(nil)
	testutil.Check(t, m.DispatchResync(t.Context(), "a"))
	r.heard.expect(t, "add x")

	testutil.Check(t, m.Close())
	r.Modify(route("x", "/a/g"))
	r.heard.expect(t, "update x")
}

func TestFollowServedNeedsTheRules(t *testing.T) {
	hidden := struct{ nswatch.NamespaceManager }{nswatchtest.New(t, nswatch.Options{})}
	if err := informers.FollowServed(hidden, informers.Served{}).Err(); err == nil || !strings.Contains(err.Error(), "CheckObject") {
		t.Error(err)
	}
}

func TestSuspendedTenantLeavesOnlyAServedScope(t *testing.T) {
	s, m := newServer(), nswatchtest.New(t, nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyTrackOnly})
	s.put("a/x", "b/x")
	m.List("a", "b")
	m.Suspend("a")
	plain, router := informers.Follow(m), informers.FollowServed(m, informers.Served{KeepSuspended: true})
	w := follow(t, s, informers.FollowServed(m, informers.Served{}), informers.Cluster)
	holds := func(keys ...string) {
		t.Helper()
		testutil.Eventually(t, func() bool { return w.informer.HasSynced() && slices.Equal(w.informer.GetStore().ListKeys(), keys) })
	}
	holds("b/x")
	m.Resume("a")
	m.Suspend("b")
	holds("a/x")
	if !plain.Has("b") || !router.Has("b") {
		t.Error("a scope that keeps suspended tenants has lost one")
	}
}
