//go:build cgo

package bundle

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	"nswatch"
	"nswatch/internal/faketime"
)

func workload(kind, namespace, name string, byExecutor bool) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: map[string]string{"Pod": "v1", "Deployment": "apps/v1"}[kind], Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"executorType": "poolmgr"}},
	}
	if byExecutor {
		object.Annotations = map[string]string{"executorInstanceId": "id"}
	}
	return object
}

func (r *rig) names(t *testing.T, resource schema.GroupVersionResource) (names []string) {
	list, err := r.metadata.Resource(resource).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, object := range list.Items {
		names = append(names, object.Namespace+"/"+object.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func TestSweepDeletesOnlyWhatTheExecutorMadeInTheLeaver(t *testing.T) {
	r := start(t, nswatch.RoleExecutor,
		workload("Pod", "a", "specialized", true), workload("Pod", "a", "own", false), workload("Deployment", "a", "pool", true),
		workload("Pod", "b", "specialized", true), workload("Pod", "stranger", "specialized", true))
	r.cluster.Label("b")
	r.cluster.Label("empty")
	if busy, err := r.TenantsWithWorkloads(t.Context()); !slices.Equal(busy, []string{"a", "b"}) {
		t.Errorf("the tenants with workloads are %q: %v", busy, err)
	}
	// A pool that was being made when the tenant left lands after the first pass.
	var landed atomic.Bool
	r.metadata.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		if !landed.Swap(true) {
			return false, nil, r.metadata.Tracker().Add(workload("Deployment", "a", "late", true))
		}
		return false, nil, nil
	})

	r.cluster.Unlabel("a")
	if left := r.names(t, pods); !slices.Equal(left, []string{"a/own", "b/specialized", "stranger/specialized"}) {
		t.Errorf("the pods left are %q", left)
	}
	if left := r.names(t, deployments); len(left) > 0 || !landed.Load() {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepGivesUpOnlyWithoutRights(t *testing.T) {
	for failure, final := range map[error]bool{
		apierrors.NewForbidden(pods.GroupResource(), "", errors.New("revoked")): true,
		apierrors.NewServiceUnavailable("down"):                                 false,
	} {
		r := start(t, nswatch.RoleExecutor)
		r.metadata.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, failure })
		s := r.sweeper(leftoversOf[nswatch.RoleExecutor])
		if err := s.sweep(t.Context(), nswatch.NamespaceRecord{Name: "former"}); !errors.Is(err, failure) || nswatch.IsFinal(err) != final {
			t.Errorf("%v became %v", failure, err)
		}
		if err := s.sweep(t.Context(), nswatch.NamespaceRecord{Name: "former", UpdatedAt: time.Now()}); err == nil || nswatch.IsFinal(err) {
			t.Errorf("just after the label went, %v became %v", failure, err)
		}
	}
}

func TestCatchUpSweepsOnlyWhereTheRoleMayDelete(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "working")
	objects := []runtime.Object{workload("Pod", "former", "own", false)}
	for _, name := range []string{"a", "former", "stranger", "working"} {
		objects = append(objects, workload("Pod", name, "p", true))
	}
	r := start(t, nswatch.RoleExecutor, objects...)
	r.former = []string{"a", "former", "working"}
	r.catchUp(t.Context())
	if left := r.names(t, pods); !slices.Equal(left, []string{"a/p", "former/own", "stranger/p", "working/p"}) {
		t.Errorf("the pods left are %q", left)
	}
}

func TestCatchUpSweepsAFormerTenantsBuilders(t *testing.T) {
	deployment := func(name, environmentNamespace string) runtime.Object {
		object := workload("Deployment", "former", name, false)
		object.Labels = map[string]string{"owner": "buildermgr", "envNamespace": environmentNamespace}
		return object
	}
	r := start(t, nswatch.RoleBuildermgr, deployment("builder", "former"), deployment("own", ""), workload("Deployment", "former", "pool", true))
	r.former = []string{"former"}
	r.catchUp(t.Context())
	if left := r.names(t, deployments); !slices.Equal(left, []string{"former/own", "former/pool"}) {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestCatchUpThatFailsIsReported(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	var log strings.Builder
	r.config.Logger, r.formerErr = slog.New(slog.NewTextHandler(&log, nil)), errors.New("down")
	if r.catchUp(t.Context()); !strings.Contains(log.String(), "error=down") {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestSweepSparesTheNamespaceOfDefaultsPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	r := start(t, nswatch.RoleExecutor, workload("Deployment", "a", "pool-of-default", true))
	r.cluster.Unlabel("a")
	if left := r.names(t, deployments); len(left) != 1 {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepLeavesABusyServerAlone(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	r.metadata.ClearActions()
	r.metadata.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewTooManyRequests("busy", 40)
	})
	faketime.Test(t, func(t *testing.T) {
		began := time.Now()
		err := r.sweeper(leftoversOf[nswatch.RoleExecutor]).sweep(t.Context(), nswatch.NamespaceRecord{Name: "former"})
		if requests := len(r.metadata.Actions()); !apierrors.IsTooManyRequests(err) || requests != 1 || time.Since(began) < 40*time.Second {
			t.Errorf("%d requests, and %v after %v", requests, err, time.Since(began))
		}
	})
}

func TestAdoptionCoversEveryTenantWhereTheRoleMayNotLookClusterWide(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	r.metadata.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(pods.GroupResource(), "", errors.New("no chart"))
	})
	if names, err := r.TenantsWithWorkloads(t.Context()); !slices.Equal(names, []string{"a"}) {
		t.Errorf("got %q, %v", names, err)
	}
}
