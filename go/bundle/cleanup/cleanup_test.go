//go:build cgo

package cleanup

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
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"nswatch"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

type role struct {
	*rig.Rig
	cleaner *cleaner
}

func start(t *testing.T, objects ...runtime.Object) role {
	r, of := rig.New(t, nswatch.RoleExecutor, objects...), Leftovers{
		Resources: []schema.GroupVersionResource{Deployments, Pods},
		Ours:      func(object metav1.ObjectMeta) bool { return object.Annotations["executorInstanceId"] != "" },
		Owner:     "Function",
		MadeFor:   func(object metav1.ObjectMeta, uid types.UID) bool { return object.Labels["functionUid"] == string(uid) },
		Finalizer: "ours",
	}
	Add(r.Runtime, of)
	return role{r.Serve(t), &cleaner{r.Runtime, of, make(chan struct{}, 2)}}
}

func TestSweepDeletesOnlyWhatTheExecutorMadeInTheLeaver(t *testing.T) {
	r := start(t,
		rig.Workload("Pod", "a", "specialized", true), rig.Workload("Pod", "a", "own", false), rig.Workload("Deployment", "a", "pool", true),
		rig.Workload("Pod", "b", "specialized", true), rig.Workload("Pod", "stranger", "specialized", true))
	r.Cluster.Label("b")
	// A pool that was being made when the tenant left lands after the first pass.
	var landed atomic.Bool
	r.Objects.PrependReactor("delete", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		if !landed.Swap(true) {
			return false, nil, r.Objects.Tracker().Add(rig.Workload("Deployment", "a", "late", true))
		}
		return false, nil, nil
	})

	r.Cluster.Unlabel("a")
	if left := r.Names(t, Pods); !slices.Equal(left, []string{"a/own", "b/specialized", "stranger/specialized"}) {
		t.Errorf("the pods left are %q", left)
	}
	if left := r.Names(t, Deployments); len(left) > 0 || !landed.Load() {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepGivesUpOnlyWithoutRights(t *testing.T) {
	for failure, final := range map[error]bool{
		apierrors.NewForbidden(Pods.GroupResource(), "", errors.New("revoked")): true,
		apierrors.NewServiceUnavailable("down"):                                 false,
	} {
		r := start(t)
		r.Objects.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, failure })
		s := r.cleaner.sweeperOfFormer()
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
	objects := []runtime.Object{rig.Workload("Pod", "former", "own", false)}
	for _, name := range []string{"a", "former", "stranger", "working"} {
		objects = append(objects, rig.Workload("Pod", name, "p", true))
	}
	r := start(t, objects...)
	r.Former = []string{"a", "former", "working"}
	r.cleaner.catchUp(t.Context())
	if left := r.Names(t, Pods); !slices.Equal(left, []string{"a/p", "former/own", "stranger/p", "working/p"}) {
		t.Errorf("the pods left are %q", left)
	}
}

func TestCatchUpThatFailsIsReported(t *testing.T) {
	r := rig.New(t, nswatch.RoleExecutor)
	var log strings.Builder
	r.Logger, r.FormerErr = slog.New(slog.NewTextHandler(&log, nil)), errors.New("down")
	Add(r.Runtime, Leftovers{})
	if r.Open(t); !strings.Contains(log.String(), "error=down") {
		t.Errorf("the log is:\n%s", &log)
	}
}

func TestSweepSparesTheNamespaceOfDefaultsPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	r := start(t, rig.Workload("Deployment", "a", "pool-of-default", true))
	r.Cluster.Unlabel("a")
	if left := r.Names(t, Deployments); len(left) != 1 {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSweepLeavesABusyServerAlone(t *testing.T) {
	r := start(t)
	r.Objects.ClearActions()
	r.Objects.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewTooManyRequests("busy", 40)
	})
	faketime.Test(t, func(t *testing.T) {
		began := time.Now()
		err := r.cleaner.sweeperOfFormer().sweep(t.Context(), nswatch.NamespaceRecord{Name: "former"})
		if requests := len(r.Objects.Actions()); !apierrors.IsTooManyRequests(err) || requests != 1 || time.Since(began) < 40*time.Second {
			t.Errorf("%d requests, and %v after %v", requests, err, time.Since(began))
		}
	})
}

func TestSuspensionSparesAnotherNamespacesPods(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "a")
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "home")
	r := start(t, rig.MadeFor("x", "a"), rig.MadeFor("x", "home"))
	r.Cluster.Label("home")
	r.Cluster.Suspend("a")
	r.Cluster.Suspend("home")
	if left := r.Names(t, Deployments); !slices.Equal(left, []string{"a/x"}) {
		t.Errorf("%q are left", left)
	}
}

func TestRefusalDeletesOnlyThatObjectsWorkloads(t *testing.T) {
	r := start(t, rig.MadeFor("refused", "a"), rig.MadeFor("mended", "a"), rig.MadeFor("other", "a"))
	r.RunPods(t, "Function", "a/mended")
	for name, kind := range map[string]string{"mended": "Function", "other": "Package", "refused": "Function"} {
		r.cleaner.sweepRefused(kind, &metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name)})
	}
	testutil.Eventually(t, func() bool { return len(r.Names(t, Deployments)) < 3 && len(r.cleaner.refusalSlots) == 0 })
	if left := r.Names(t, Deployments); !slices.Equal(left, []string{"a/mended", "a/other"}) {
		t.Errorf("%q are left", left)
	}
}

func TestOnlyTheExecutorsFinalizerIsRemovedAndOnlyWhereAsked(t *testing.T) {
	function := func(name string) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "fission.io/v1", Kind: "Function"},
			ObjectMeta: metav1.ObjectMeta{Namespace: "static", Name: name, Finalizers: []string{"theirs", "ours"}},
		}
	}
	r := start(t, function("one"), function("two"))
	if !r.IsStatic("static") || r.IsStatic("a") {
		t.Fatal("it takes a labelled tenant for a static one, or the reverse")
	}
	for _, c := range []struct{ name, want string }{{"one", "theirs,theirs ours"}, {"", "theirs,theirs"}} {
		testutil.Check(t, r.cleaner.removeFinalizers(t.Context(), "static", c.name))
		list, err := r.Objects.Resource(functions).List(t.Context(), metav1.ListOptions{})
		testutil.Check(t, err)
		var left []string
		for _, function := range list.Items {
			left = append(left, strings.Join(function.Finalizers, " "))
		}
		if slices.Sort(left); strings.Join(left, ",") != c.want {
			t.Errorf("after %q, the finalizers are %q", c.name, left)
		}
	}
}
