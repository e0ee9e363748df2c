//go:build cgo

package executor

import (
	"context"
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

var environment = &metav1.ObjectMeta{Namespace: "a", Name: "env", UID: "env"}

func nothing(context.Context) error { return nil }

func TestAnIdleTenantIsParkedAndACallWaitsForThatToEnd(t *testing.T) {
	r, e := start(t, rig.Workload("Deployment", "a", "pool", true), rig.Workload("Deployment", "a", "the team's own", false))
	r.Cluster.Settings(`{"idle": {"parkAfterSeconds": 1}}`)
	if e.WantsPool(environment) || !e.WantsPool(&metav1.ObjectMeta{Namespace: "static"}) {
		t.Fatal("a new tenant must start parked, and a static namespace awake")
	}
	testutil.Check(t, e.SetUpPool(t.Context(), environment, nothing))
	forgetting, forgotten := make(chan struct{}), make(chan struct{})
	go e.Park(t.Context(), Pools{Forget: func(context.Context, any) { close(forgetting); <-forgotten }})
	<-forgetting
	if left := r.Names(t, cleanup.Deployments); len(left) != 1 || left[0] != "a/the team's own" {
		t.Errorf("the Deployments are %q", left)
	}
	go func() {
		testutil.Eventually(t, func() (waits bool) {
			e.with("a", func(t *tenant) { waits = len(t.starting) > 0 })
			return waits
		})
		testutil.Check(t, e.DestroyPool(t.Context(), environment, nothing))
		close(forgotten)
	}()
	wasForgotten, err := ColdStart(t.Context(), e, functionIn("a"), cache.ObjectName{}, func(context.Context) (bool, error) { return !PoolAlive(forgotten), nil })
	if err != nil || !wasForgotten || !e.WantsPool(environment) {
		t.Errorf("the cold start did not wait, or did not wake the tenant: %v", err)
	}
}

func TestOnlyAFunctionThatIsKeptRunningStartsInAParkedTenant(t *testing.T) {
	r, e := start(t)
	r.Cluster.Settings(`{"idle": {"parkAfterSeconds": 900}}`)
	var heard []string
	handler := e.OnDemand("newdeploy", cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { heard = append(heard, "add") }, UpdateFunc: func(_, _ any) { heard = append(heard, "update") },
	})
	function := func(kept string) any {
		return &metav1.ObjectMeta{Namespace: "a", Labels: map[string]string{"type": "newdeploy", "kept": kept, "secret": "key"}}
	}
	e.mountHandler().OnAdd(function(""), false)
	handler.OnAdd(function(""), false)
	handler.OnUpdate(function(""), function(""))
	if len(heard) > 0 || e.secretUsers.scope.Has("a") {
		t.Errorf("while parked, Fission heard %q, or Secrets are watched", heard)
	}
	handler.OnUpdate(function(""), function("yes"))
	handler.OnUpdate(function("yes"), function("yes"))
	if strings.Join(heard, " ") != "add update" || !e.secretUsers.scope.Has("a") || e.WantsPool(environment) {
		t.Errorf("with a minScale, Fission heard %q, Secrets are not watched, or it gets a pool", heard)
	}
}

func TestAtItsQuotaOnlyACallThatHasNoPodComingIsRefused(t *testing.T) {
	r, e := start(t)
	of := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "a", Name: name, Labels: map[string]string{"executorType": poolmgr, environmentLabel: "env"}}
	}
	const cause = "nswatch, requested: pods=1, used: pods=1, limited: pods=1"
	testutil.Check(t, errors.Join(r.Client.Tracker().Add(&corev1.Pod{ObjectMeta: of("starting")}), r.Client.Tracker().Add(&appsv1.ReplicaSet{ObjectMeta: of("pool"),
		Status: appsv1.ReplicaSetStatus{Conditions: []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: "True", Message: exceeded}}}})))
	r.Client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errors.New("forbidden: " + exceeded + cause)
	})
	for _, example := range []runtime.Object{&corev1.Pod{}, &appsv1.ReplicaSet{}} {
		go r.Informer(r.Client, example, 0, bundle.Selectors{}).RunWithContext(t.Context())
	}
	r.WaitForCaches(t.Context())
	queue, ready, outcomes := workqueue.NewTyped[string](), make(chan struct{}), make(chan error)
	defer queue.ShutDown()
	queue.Add("a/starting")
	for range 2 {
		go func() {
			_, err := ColdStart(t.Context(), e, functionIn("a"), cache.ObjectName{}, func(ctx context.Context) (key string, _ error) {
				key, _ = e.NextPod(ctx, environment, queue, func(*corev1.Pod) bool { return !PoolAlive(ready) })
				return key, ctx.Err()
			})
			outcomes <- err
		}()
	}
	if err := <-outcomes; !errors.Is(err, QuotaError{cause}) {
		t.Errorf("the second in line got %v", err)
	}
	close(ready)
	testutil.Check(t, <-outcomes)
}
