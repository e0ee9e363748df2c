// Package rig runs a role on the real core, with fake clients, for the tests of the packages around it.
package rig

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/testutil"
	"nswatch/nswatchtest"
)

// Rig has one labelled tenant, "a", and one static namespace, "static".
type Rig struct {
	*bundle.Runtime
	Cluster *nswatchtest.Manager
	Client  *fake.Clientset
	Objects *metadatafake.FakeMetadataClient
	// Options are those that the role asked for.
	Options nswatch.Options
	// Former and FormerErr are the core's answer to FormerTenants.
	Former    []string
	FormerErr error

	podsAs string
}

type manager struct {
	*nswatchtest.Manager
	rig *Rig
}

func (m manager) FormerTenants(context.Context) ([]string, error) {
	return m.rig.Former, m.rig.FormerErr
}

// Configure returns a rig that has no Runtime yet, and the configuration for one.
func Configure(t *testing.T, role nswatch.Role, objects ...runtime.Object) (*Rig, bundle.Config) {
	t.Setenv("NSWATCH_STATUS_ADDR", "off")
	scheme := runtime.NewScheme()
	testutil.Check(t, metav1.AddMetaToScheme(scheme))
	r := &Rig{Client: fake.NewClientset(), Objects: metadatafake.NewSimpleMetadataClient(scheme, objects...)}
	return r, bundle.Config{
		Role: role, Version: "v1.22.0", Logger: slog.New(slog.DiscardHandler), Metadata: r.Objects, Events: r.Client.CoreV1(), Pods: r.Client.CoreV1(), Deployments: r.Client.AppsV1(),
		Open: func(options nswatch.Options) (nswatch.NamespaceManager, error) {
			r.Options, options.WaitForRole, options.StaticNamespaces = options, "", []string{"static"}
			r.Cluster = nswatchtest.New(t, options)
			r.Cluster.List("a")
			return manager{r.Cluster, r}, nil
		},
	}
}

// New returns a rig that takes hooks until Open or Serve.
func New(t *testing.T, role nswatch.Role, objects ...runtime.Object) *Rig {
	r, config := Configure(t, role, objects...)
	var err error
	r.Runtime, err = bundle.New(t.Context(), config)
	testutil.Check(t, err)
	r.Add(bundle.Hooks{Shape: func(spec *bundle.InformerSpec) { spec.Kind = cmp.Or(r.podsAs, spec.Kind) }})
	return r
}

// Open starts a role that has no informer, and so confirms no tenant.
func (r *Rig) Open(t *testing.T) *Rig {
	testutil.Check(t, r.Start())
	testutil.Eventually(t, func() bool { return r.Tenants.Has("a") })
	return r
}

// Serve is Open and Confirm.
func (r *Rig) Serve(t *testing.T) *Rig { return r.Open(t).Confirm(t) }

// Confirm gives a started role an informer, so that it confirms its tenants.
func (r *Rig) Confirm(t *testing.T) *Rig {
	go r.Informer(r.Client, &corev1.Service{}, 0, bundle.Selectors{}).RunWithContext(t.Context())
	r.AwaitActive(t, "a")
	return r
}

// RunPods adds pods, and runs an informer in which they stand in for the objects of a kind.
func (r *Rig) RunPods(t *testing.T, kind string, keys ...string) cache.SharedIndexInformer {
	for _, key := range keys {
		namespace, name, _ := strings.Cut(key, "/")
		testutil.Check(t, r.Client.Tracker().Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"owner": name}},
			Status:     corev1.PodStatus{ContainerStatuses: make([]corev1.ContainerStatus, 1)},
		}))
	}
	r.podsAs = kind
	informer := r.Informer(r.Client, &corev1.Pod{}, 0, bundle.Selectors{})
	r.podsAs = ""
	go informer.RunWithContext(t.Context())
	r.WaitForCaches(t.Context())
	return informer
}

// Phase returns a tenant's.
func (r *Rig) Phase(name string) nswatch.NamespacePhase {
	record, _ := r.Manager.Record(name)
	return record.Phase
}

// Join does not wait for the subscribers, as Cluster.Label does.
func (r *Rig) Join(t *testing.T, name string) {
	_, err := r.Manager.AddNamespace(name)
	testutil.Check(t, err)
}

// AwaitActive returns once the role has confirmed a tenant.
func (r *Rig) AwaitActive(t *testing.T, name string) {
	t.Helper()
	testutil.Eventually(t, func() bool { return r.Phase(name) == nswatch.NamespacePhaseActive })
}

// Names returns the keys of the Objects of a resource, sorted.
func (r *Rig) Names(t *testing.T, resource schema.GroupVersionResource) (names []string) {
	list, err := r.Objects.Resource(resource).List(t.Context(), metav1.ListOptions{})
	testutil.Check(t, err)
	for _, object := range list.Items {
		names = append(names, object.Namespace+"/"+object.Name)
	}
	return slices.Sorted(slices.Values(names))
}

// Workload has the labels of one of the executor's.
func Workload(kind, namespace, name string, byExecutor bool) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: map[string]string{"Pod": "v1", "Deployment": "apps/v1"}[kind], Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"executorType": "poolmgr"}},
	}
	if byExecutor {
		object.Annotations = map[string]string{"executorInstanceId": "id"}
	}
	return object
}

// MadeFor is a Deployment that each sweeping role takes for its own.
func MadeFor(uid, namespace string) *metav1.PartialObjectMetadata {
	object := Workload("Deployment", namespace, uid, true)
	object.Labels["owner"], object.Labels["envNamespace"], object.Labels["functionUid"] = "buildermgr", namespace, uid
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "fission.io/v1", Kind: "MessageQueueTrigger", UID: types.UID(uid)}}
	return object
}
