//go:build cgo

package bundle

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch"
)

// madeFor is a Deployment that each sweeping role takes for its own.
func madeFor(uid, namespace string) *metav1.PartialObjectMetadata {
	object := workload("Deployment", namespace, uid, true)
	object.Labels["owner"], object.Labels["envNamespace"], object.Labels["functionUid"] = "buildermgr", namespace, uid
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "fission.io/v1", Kind: "MessageQueueTrigger", UID: types.UID(uid)}}
	return object
}

func TestSuspensionSweepsUnderTrackOnlyAndEndsWithTheLabel(t *testing.T) {
	t.Setenv("NSWATCH_REMOVAL_STRATEGY", "track-only")
	for role := range leftoversOf {
		r := start(t, role, madeFor("x", "a"), madeFor("x", "b"), workload("Pod", "a", "own", false))
		r.cluster.Label("b")
		before := time.Now()
		r.cluster.Suspend("a")
		if left := append(r.names(t, deployments), r.names(t, pods)...); !slices.Equal(left, []string{"b/x", "a/own"}) {
			t.Errorf("the %s left %q", role, left)
		}
		if tenant, _ := r.manager.Record("a"); r.tenants.Has("a") || tenant.Phase != nswatch.NamespacePhaseActive {
			t.Errorf("the %s still serves the tenant, or has not confirmed: %+v", role, tenant)
		}
		if !r.BuildInterrupted("a", time.Now()) || !r.Withholds(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}}) {
			t.Errorf("the %s would go on working there", role)
		}

		r.cluster.Resume("a")
		if !r.tenants.Has("a") || r.BuildInterrupted("a", time.Now()) || r.BuildInterrupted("b", before) {
			t.Errorf("the %s does not serve both tenants", role)
		}
		if !r.BuildInterrupted("a", before) {
			t.Errorf("the %s has forgotten that an earlier build lost its builder", role)
		}
	}
}

func TestSuspensionSparesAnotherNamespacesPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "home")
	r := start(t, nswatch.RoleExecutor, madeFor("x", "a"), madeFor("x", "home"))
	r.cluster.Label("home")
	r.cluster.Suspend("a")
	r.cluster.Suspend("home")
	if left := r.names(t, deployments); !slices.Equal(left, []string{"a/x"}) {
		t.Errorf("%q are left", left)
	}
}

func TestRouterAndLoggerKeepASuspendedTenant(t *testing.T) {
	for role, keeps := range map[nswatch.Role]bool{nswatch.RoleRouter: true, nswatch.RoleLogger: true, nswatch.RoleTimer: false} {
		r := start(t, role)
		if r.cluster.Suspend("a"); r.tenants.Has("a") != keeps {
			t.Errorf("the %s keeps it: %t", role, !keeps)
		}
	}
}

func TestSuspensionEndsAColdStart(t *testing.T) {
	r := start(t, nswatch.RoleTimer)
	began, failed := make(chan struct{}), make(chan error)
	go func() {
		_, err := ColdStart(t.Context(), r.Runtime, "a", cache.ObjectName{}, func(ctx context.Context) (int, error) {
			close(began)
			<-ctx.Done()
			return 0, nil
		})
		failed <- err
	}()
	<-began
	r.cluster.Suspend("a")
	if err := <-failed; !errors.Is(err, ErrNotTenant) || err.Error() != `namespace "a" is suspended: not a served tenant` {
		t.Error(err)
	}
}

func TestRefusalDeletesOnlyThatObjectsWorkloads(t *testing.T) {
	for _, role := range []nswatch.Role{nswatch.RoleExecutor, nswatch.RoleKeda} {
		r := start(t, role, madeFor("refused", "a"), madeFor("mended", "a"), madeFor("other", "a"))
		kind := leftoversOf[role].owner
		informer := cache.NewSharedIndexInformer(nil, runtime.Object(&unstructured.Unstructured{}), 0, nil)
		r.mu.Lock()
		r.byKind[kind] = informer
		r.mu.Unlock()
		mended := &metav1.ObjectMeta{Namespace: "a", Name: "mended", UID: "mended"}
		must(t, informer.GetStore().Add(mended))

		r.onRefusal(kind, mended)
		r.onRefusal("Package", &metav1.ObjectMeta{Namespace: "a", Name: "other", UID: "other"})
		r.onRefusal(kind, &metav1.ObjectMeta{Namespace: "a", Name: "refused", UID: "refused"})
		eventually(t, func() bool { return len(r.names(t, deployments)) < 3 && len(r.refusalSlots) == 0 })
		if left := r.names(t, deployments); !slices.Equal(left, []string{"a/mended", "a/other"}) {
			t.Errorf("the %s left %q", role, left)
		}
	}
}

func TestOnlyASharedNamespaceIsCopiedFrom(t *testing.T) {
	t.Setenv("FISSION_RESOURCE_NAMESPACES", "static")
	r := start(t, nswatch.RoleExecutor)
	r.cluster.Settings(`{"betweenTenants": {"references": {"enabled": true, "sharedNamespaces": ["common"]}}}`)
	if !r.isShared("a", "common") || r.isShared("a", "b") || r.isShared("a", "a") || r.isShared("a", "") || r.isShared("static", "b") {
		t.Error("what is shared differs from the list")
	}
	r.cluster.Settings(`{"betweenTenants": {"references": {"enabled": false}}}`)
	if r.isShared("a", "b") {
		t.Error("with no rule on references, a tenant would be given another's objects")
	}
}

func TestBuildWaitsOutAStoppingAndAnUnstartedBuilder(t *testing.T) {
	pods := cache.NewSharedIndexInformer(nil, &corev1.Pod{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	ready := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Ready: true}}}
	for _, pod := range []*corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "stopping", DeletionTimestamp: &metav1.Time{}}, Status: ready},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "unstarted"}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "running"}, Status: ready},
	} {
		must(t, pods.GetStore().Add(pod))
	}
	if found := new(Runtime).BuilderPods(pods, "a"); len(found) != 1 || found[0].(*corev1.Pod).Name != "running" {
		t.Errorf("the builders are %v", found)
	}
}
