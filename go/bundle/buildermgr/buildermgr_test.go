//go:build cgo

package buildermgr

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

func start(t *testing.T, objects ...runtime.Object) (*rig.Rig, *Builds) {
	r := rig.New(t, nswatch.RoleBuildermgr, objects...)
	r.Former = []string{"former"}
	b := New(r.Runtime, func(pkg any) Package {
		return Package{Environment: cache.NewObjectName("", "env"), NeedsBuilder: pkg.(metav1.Object).GetName() == "pending"}
	})
	return r.Serve(t), b
}

func TestPodsOfTenantsAndWorkingNamespaces(t *testing.T) {
	t.Setenv("FISSION_BUILDER_NAMESPACE", "builders")
	r, _ := start(t)
	informer := r.RunPods(t, "Pod", "a/buildermgr", "a/other", "builders/buildermgr", "stranger/buildermgr")
	if cached := bundle.Cached[corev1.Pod](t.Context(), r.Runtime); len(cached) != 2 {
		t.Errorf("%d pods are cached", len(cached))
	}
	for namespace, want := range map[string]string{"a": "a", "builders": "builders", "stranger": ""} {
		if found := BuilderPods(informer, namespace); len(found) != 1 || found[0].(*corev1.Pod).Namespace != want {
			t.Errorf("the builders of %s are %v", namespace, found)
		}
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
		testutil.Check(t, pods.GetStore().Add(pod))
	}
	if found := BuilderPods(pods, "a"); len(found) != 1 || found[0].(*corev1.Pod).Name != "running" {
		t.Errorf("the builders are %v", found)
	}
}

func TestCatchUpSweepsAFormerTenantsBuilders(t *testing.T) {
	deployment := func(name, environmentNamespace string) runtime.Object {
		object := rig.Workload("Deployment", "former", name, false)
		object.Labels = map[string]string{"owner": "buildermgr", "envNamespace": environmentNamespace}
		return object
	}
	r, _ := start(t, deployment("builder", "former"), deployment("own", ""), rig.Workload("Deployment", "former", "pool", true))
	if left := r.Names(t, cleanup.Deployments); !slices.Equal(left, []string{"former/own", "former/pool"}) {
		t.Errorf("the Deployments left are %q", left)
	}
}

func TestSuspensionInterruptsTheBuildsBefore(t *testing.T) {
	r, b := start(t)
	r.Cluster.Label("b")
	before := time.Now()
	if r.Cluster.Suspend("a"); !b.Interrupted("a", time.Now()) {
		t.Error("a build would go on in a suspended tenant")
	}
	if r.Cluster.Resume("a"); b.Interrupted("a", time.Now()) || b.Interrupted("b", before) {
		t.Error("a build that has its builder counts as interrupted")
	}
	if !b.Interrupted("a", before) {
		t.Error("it has forgotten that an earlier build lost its builder")
	}
}
