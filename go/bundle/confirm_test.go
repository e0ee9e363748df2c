//go:build cgo

package bundle

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"nswatch"
)

func (r *rig) phase(name string) nswatch.NamespacePhase {
	record, _ := r.manager.Record(name)
	return record.Phase
}

// join does not wait for the subscribers, as Label does.
func (r *rig) join(t *testing.T, name string) {
	_, err := r.manager.AddNamespace(name)
	must(t, err)
}

func (r *rig) awaitActive(t *testing.T, name string) {
	t.Helper()
	eventually(t, func() bool { return r.phase(name) == nswatch.NamespacePhaseActive })
}

func TestTenantIsConfirmedOnceItsObjectsAreIn(t *testing.T) {
	r := open(t, Config{Role: nswatch.RoleTimer})
	if phase := r.phase("a"); phase == nswatch.NamespacePhaseActive {
		t.Error("a role that has not started has confirmed a tenant")
	}
	r.client.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return action.GetNamespace() == "barred", nil, apierrors.NewForbidden(pods.GroupResource(), "", errors.New("no binding"))
	})
	informer := r.runPods(t, "barred/x", "b/x")
	r.join(t, "barred")
	r.join(t, "b")
	r.awaitActive(t, "b")
	if keys := informer.GetStore().ListKeys(); len(keys) != 1 || r.phase("barred") == nswatch.NamespacePhaseActive {
		t.Errorf("the store has %q, and the barred tenant is %s", keys, r.phase("barred"))
	}

	r.join(t, "idle")
	r.awaitActive(t, "idle")
	for _, action := range r.client.Actions() {
		if action.GetNamespace() == "idle" {
			t.Errorf("an idle tenant has cost a %s", action.GetVerb())
		}
	}
	eventually(t, func() bool {
		problems := r.manager.Status().Problems
		return len(problems) == 1 && strings.Contains(problems[0].LastError, `*v1.Pod has not read the namespace "barred"`)
	})
}

func TestRouterConfirmsOnceATableWithTheTenantIsInUse(t *testing.T) {
	r := open(t, Config{Role: nswatch.RoleRouter})
	// Pods stand in for triggers.
	informer := r.runPods(t, "b/x")
	requests := make(chan struct{}, 10)
	older := r.BeginRouteTable(requests)
	r.join(t, "b")
	<-requests
	older()
	r.BeginRouteTable(requests) // This one fails, and is never used.
	r.join(t, "idle")
	r.awaitActive(t, "idle")
	if phase := r.phase("b"); phase == nswatch.NamespacePhaseActive {
		t.Fatal("confirmed by a table that lacks the tenant")
	}

	inUse := r.BeginRouteTable(requests)
	if routes := informer.GetStore().List(); len(routes) != 1 || routes[0].(*corev1.Pod).Namespace != "b" {
		t.Errorf("the table has %v", routes)
	}
	inUse()
	r.awaitActive(t, "b")
}

func TestIncrementalRouterConfirmsOnlyWhatItsReconcilersHaveSeen(t *testing.T) {
	r := open(t, Config{Role: nswatch.RoleRouter, ReconcilesRoutes: true})
	// Pods stand in for both kinds.
	informer := r.runPods(t, "a/x")
	r.mu.Lock()
	r.byKind["Function"], r.byKind["HTTPTrigger"] = informer, informer
	r.mu.Unlock()
	name := cache.NewObjectName("a", "x")
	reconcile := func(kind string, want bool) {
		t.Helper()
		done := r.BeginReconcile(kind, name)
		if r.routes.reconciling.TryLock() {
			t.Fatal("the reconcilers do not take turns")
		}
		if done(); r.hasReconciled("a") != want {
			t.Fatalf("after the %s, the tenant counts as reconciled: %v", kind, !want)
		}
	}
	reconcile("HTTPTrigger", false)
	reconcile("Function", true)

	pod := informer.GetStore().List()[0]
	must(t, informer.GetStore().Delete(pod))
	reconcile("Function", true)
	must(t, informer.GetStore().Add(pod))
	if r.hasReconciled("a") {
		t.Error("a function that has come back counts as reconciled")
	}
}
