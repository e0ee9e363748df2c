//go:build cgo

package executor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

// describe reads labels, since pods stand in for functions.
func describe(function any) Function {
	labels := function.(metav1.Object).GetLabels()
	return Function{Type: cmp.Or(labels["type"], poolmgr), MinScale: len(labels["kept"]), Secrets: labels["secret"] != ""}
}

func start(t *testing.T, objects ...runtime.Object) (*rig.Rig, *Executor) {
	r := rig.New(t, nswatch.RoleExecutor, objects...)
	e := New(r.Runtime, Config{Describe: describe})
	return r.Serve(t), e
}

func functionIn(namespace string) Object {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
}

func TestSecretsAreWatchedOnlyWhereAFunctionRefersToOne(t *testing.T) {
	r, e := start(t)
	testutil.Check(t, r.Client.Tracker().Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "key"}}))
	secrets := r.Informer(r.Client, &corev1.Secret{}, 0, bundle.Selectors{})
	go secrets.RunWithContext(t.Context())
	r.WaitForCaches(t.Context())
	holds := func(n int) { testutil.Eventually(t, func() bool { return len(secrets.GetStore().List()) == n }) }
	function := func(name, secret string) any {
		return &metav1.ObjectMeta{Namespace: "a", Name: name, Labels: map[string]string{"secret": secret}}
	}

	handler := e.mountHandler()
	handler.OnAdd(function("plain", ""), false)
	if e.secretUsers.scope.Has("a") {
		t.Fatal("watched with no need")
	}
	handler.OnAdd(function("one", "key"), false)
	handler.OnAdd(function("two", "key"), false)
	handler.OnDelete(function("one", "key"))
	holds(1)
	handler.OnUpdate(nil, function("two", ""))
	holds(0)
	for _, action := range r.Client.Actions() {
		if action.GetResource().Resource == "secrets" && action.GetNamespace() != "a" {
			t.Errorf("Secrets were read in %q", action.GetNamespace())
		}
	}
}

func TestPanicInAColdStartFailsThatRequest(t *testing.T) {
	_, e := start(t)
	_, err := ColdStart(t.Context(), e, functionIn("a"), cache.ObjectName{}, func(context.Context) (int, error) { panic("no pool") })
	if err == nil || !strings.Contains(err.Error(), "no pool") {
		t.Errorf("got %v", err)
	}
}

func TestColdStart(t *testing.T) {
	r, e := start(t)
	environments := r.RunPods(t, "Environment", "a/env", "late/env")
	coldStart := func(namespace string, start func()) <-chan error {
		done := make(chan error, 1)
		go func() {
			_, err := ColdStart(t.Context(), e, functionIn(namespace), cache.NewObjectName(namespace, "env"), func(context.Context) (int, error) {
				start()
				return 0, nil
			})
			done <- err
		}()
		return done
	}

	stranger := coldStart("stranger", func() { t.Error("a stranger's function was started") })
	late := coldStart("late", func() {
		if _, cached, _ := environments.GetStore().GetByKey("late/env"); !cached {
			t.Error("started before the environment was in")
		}
	})
	r.Cluster.Label("late")
	testutil.Check(t, <-late)

	began := make(chan struct{})
	leaver := coldStart("a", func() {
		close(began)
		<-t.Context().Done()
	})
	<-began
	r.Cluster.Unlabel("a")
	for _, done := range []<-chan error{leaver, stranger} {
		if err := <-done; !errors.Is(err, ErrNotServed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestSuspensionEndsAColdStart(t *testing.T) {
	r, e := start(t)
	began, failed := make(chan struct{}), make(chan error)
	go func() {
		_, err := ColdStart(t.Context(), e, functionIn("a"), cache.ObjectName{}, func(ctx context.Context) (int, error) {
			close(began)
			<-ctx.Done()
			return 0, nil
		})
		failed <- err
	}()
	<-began
	r.Cluster.Suspend("a")
	if err := <-failed; !errors.Is(err, ErrNotServed) || err.Error() != `namespace "a" is suspended: not served` {
		t.Error(err)
	}
}

func TestListsLeaveOutASuspendedTenantsObjects(t *testing.T) {
	r, e := start(t)
	r.Cluster.Label("b")
	r.RunPods(t, "Pod", "a/x", "b/x", "stranger/x")
	r.Cluster.Suspend("a")
	for namespace, want := range map[string]int{"a": 0, "b": 1, FromCaches: 1} {
		testutil.Eventually(t, func() bool {
			list, err := List(t.Context(), e, namespace, metav1.ListOptions{}, r.Client.CoreV1().Pods(namespace).List,
				func(list *corev1.PodList) *[]corev1.Pod { return &list.Items })
			return err == nil && len(list.Items) == want
		})
	}
}

func TestAdoptionCoversOnlyTenantsWithWorkloads(t *testing.T) {
	r, e := start(t, rig.Workload("Deployment", "a", "pool", true), rig.Workload("Pod", "b", "x", true), rig.Workload("Pod", "stranger", "x", true))
	r.Cluster.Label("b")
	r.Cluster.Label("empty")
	if busy, err := e.TenantsWithWorkloads(t.Context()); !slices.Equal(busy, []string{"a", "b"}) {
		t.Errorf("the tenants with workloads are %q: %v", busy, err)
	}
}

func TestAdoptionCoversEveryTenantWhereTheRoleMayNotLookClusterWide(t *testing.T) {
	r, e := start(t)
	r.Objects.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no chart"))
	})
	if names, err := e.TenantsWithWorkloads(t.Context()); !slices.Equal(names, []string{"a", "static"}) {
		t.Errorf("got %q, %v", names, err)
	}
}

func TestFunctionWithNoDeploymentHoldsUpNoAdoption(t *testing.T) {
	_, e := start(t, rig.MadeFor("deployed", "a"))
	adopts := func(namespace string, uid types.UID) bool {
		return e.ShouldAdopt(t.Context(), &metav1.ObjectMeta{Namespace: namespace, UID: uid})
	}
	if !adopts("a", "deployed") || adopts("a", "broken") || !adopts("static", "broken") {
		t.Error("only a labelled tenant's function with no Deployment should be left out")
	}
}

func TestAFailedFunctionIsNotTriedAgainAtOnceUnlessItChanged(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		e, refused, tries := &Executor{failures: utilcache.NewExpiring()}, errors.New("refused"), 0
		try := func(uid types.UID, generation int64, want int) {
			t.Helper()
			err := e.Deploy(&metav1.ObjectMeta{UID: uid, Generation: generation}, func() error { tries++; return refused })
			if !errors.Is(err, refused) || tries != want {
				t.Errorf("got %v after %d tries, want %d", err, tries, want)
			}
		}
		try("a", 1, 1)
		try("a", 1, 1)
		try("a", 2, 2)
		try("b", 2, 3)
		time.Sleep(failureStands)
		try("a", 2, 4)
	})
}
