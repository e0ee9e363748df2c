//go:build cgo

package informers_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/testutil"
	"nswatch/nswatchtest"
)

func TestFollowUnderEachRemovalStrategy(t *testing.T) {
	for strategy, keepsUnlabelled := range map[nswatch.NamespaceRemovalStrategy]bool{
		nswatch.NamespaceRemovalStrategyTrackOnly:      true,
		nswatch.NamespaceRemovalStrategyDispatchRemove: false,
	} {
		m := nswatchtest.New(t, nswatch.Options{RemovalStrategy: strategy})
		scope := informers.Follow(m)
		m.List("unlabelled", "deleted", "recreated")
		m.Unlabel("unlabelled")
		m.Delete("deleted")
		m.Recreate("recreated")
		if scope.Has("unlabelled") != keepsUnlabelled || scope.Has("deleted") || !scope.Has("recreated") {
			t.Errorf("%s: the scope differs from %q", strategy, m.Snapshot())
		}
	}
}

func TestHasSyncedWaitsForTheFirstTenants(t *testing.T) {
	for _, mode := range modes {
		s, m := newServer(), nswatchtest.New(t, nswatch.Options{})
		s.put("a/x", "b/x", "stranger/x")
		// The manager syncs at once, but the scope hears of its tenants late.
		slow := func(context.Context, nswatch.NamespaceRecord) error {
			time.Sleep(200 * time.Millisecond)
			return nil
		}
		_, err := m.Subscribe("slow", nswatch.Funcs{AddFunc: slow})
		testutil.Check(t, err)
		w := follow(t, s, informers.Follow(m, nswatch.After("slow")), mode)
		atSync := make(chan []string)
		go func() {
			for !w.informer.HasSynced() {
				time.Sleep(time.Millisecond)
			}
			atSync <- slices.Sorted(slices.Values(w.informer.GetStore().ListKeys()))
		}()
		m.List("a", "b")
		if keys := <-atSync; !slices.Equal(keys, []string{"a/x", "b/x"}) {
			t.Errorf("synced with %q", keys)
		}
	}
}

func TestScopesOfOneManagerAreIndependent(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	first, second := informers.Follow(m), informers.Follow(m)
	m.List("a")
	first.Stop()
	m.Label("b")
	if !first.Has("a") || first.Has("b") || !second.Has("b") {
		t.Errorf("the errors are %v and %v", first.Err(), second.Err())
	}
}

func TestClosedManagerIsReported(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	before := informers.Follow(m)
	testutil.Check(t, m.Close())
	for _, scope := range []*informers.Scope{before, informers.Follow(m)} {
		w := observe(t, scope.NewInformer(newServer().source(""), &corev1.ConfigMap{}, 0, cache.Indexers{}))
		testutil.Eventually(t, func() bool { return w.lastFailure() != nil })
		if !errors.Is(w.lastFailure(), nswatch.ErrClosed) || !errors.Is(scope.Err(), nswatch.ErrClosed) || w.informer.HasSynced() {
			t.Errorf("the informer heard %v, and the scope says %v", w.lastFailure(), scope.Err())
		}
	}
}
