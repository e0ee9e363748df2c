//go:build cgo

package router

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

func open(t *testing.T, config Config) (*rig.Rig, *Router) {
	r := rig.New(t, nswatch.RoleRouter)
	router := New(r.Runtime, config)
	return r.Open(t), router
}

func TestAStoppedRouterAcceptsDrainsFlushesAndOnlyThenCloses(t *testing.T) {
	ctx, terminate := context.WithCancel(t.Context())
	rigged, config := rig.Configure(t, nswatch.RoleRouter)
	runtime, err := bundle.New(ctx, config)
	testutil.Check(t, err)
	r, core := New(runtime, Config{}), rigged.Cluster
	testutil.Check(t, r.Start())
	var billed, answered uint64
	testutil.Check(t, core.SetBillingCallback(func(_ context.Context, batch []nswatch.BillingEvent) error {
		for _, event := range batch {
			billed += event.Data.Calls4xx
		}
		return nil
	}))
	server := httptest.NewUnstartedServer(r.AdmitCall(&metav1.ObjectMeta{Namespace: "a", Name: "f"}, nil, http.NotFoundHandler()))
	drained := r.UntilDrained("router", server.Config)
	server.Start()
	defer server.Close()

	terminate()
	for sentAway := false; !sentAway; answered++ {
		response, err := server.Client().Get(server.URL)
		testutil.Check(t, err)
		testutil.Check(t, response.Body.Close())
		sentAway = response.Close
	}
	<-drained.Done()
	<-core.Done()
	if billed != answered {
		t.Errorf("%d calls were answered after the signal, and %d billed", answered, billed)
	}
}

func TestRouterConfirmsOnceATableWithTheTenantIsInUse(t *testing.T) {
	r, router := open(t, Config{})
	informer := r.RunPods(t, triggerKind, "b/x")
	requests := make(chan struct{}, 10)
	older := router.BeginRouteTable(requests)
	r.Join(t, "b")
	<-requests
	older()
	router.BeginRouteTable(requests) // This one fails, and is never used.
	r.Join(t, "idle")
	r.AwaitActive(t, "idle")
	if phase := r.Phase("b"); phase == nswatch.NamespacePhaseActive {
		t.Fatal("confirmed by a table that lacks the tenant")
	}

	inUse := router.BeginRouteTable(requests)
	if routes := informer.GetStore().List(); len(routes) != 1 || routes[0].(*corev1.Pod).Namespace != "b" {
		t.Errorf("the table has %v", routes)
	}
	inUse()
	r.AwaitActive(t, "b")
}

func TestIncrementalRouterConfirmsOnlyWhatItsReconcilersHaveSeen(t *testing.T) {
	rigged, r := open(t, Config{Release: 26})
	informer := rigged.RunPods(t, "Function", "a/x")
	rigged.RunPods(t, triggerKind)
	name := cache.NewObjectName("a", "x")
	reconcile := func(kind string, want bool) {
		t.Helper()
		done := r.BeginReconcile(kind, name)
		if r.tables.reconciling.TryLock() {
			t.Fatal("the reconcilers do not take turns")
		}
		if done(); r.hasReconciled("a") != want {
			t.Fatalf("after the %s, the tenant counts as reconciled: %v", kind, !want)
		}
	}
	reconcile("HTTPTrigger", false)
	reconcile("Function", true)

	pod := informer.GetStore().List()[0]
	testutil.Check(t, informer.GetStore().Delete(pod))
	reconcile("Function", true)
	testutil.Check(t, informer.GetStore().Add(pod))
	if r.hasReconciled("a") {
		t.Error("a function that has come back counts as reconciled")
	}
}
