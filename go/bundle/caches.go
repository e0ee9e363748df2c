package bundle

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/backoff"
)

// AllTenants is the one key of a map that stock Fission keys by namespace.
const AllTenants = ""

// Key returns the key under which m has a namespace's entry.
func Key[V any](m map[string]V, namespace string) string {
	_, own := m[namespace]
	if _, shared := m[AllTenants]; shared && !own {
		return AllTenants
	}
	return namespace
}

// Collapse leaves m with one entry, for all tenants.
func Collapse[V any](m map[string]V, shared V) {
	clear(m)
	m[AllTenants] = shared
}

// workingNamespaces hold the pods of the default namespace's functions and builders.
func workingNamespaces() []string {
	return nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs(), nswatch.WithDefaultNs())
}

// Informer returns a new informer of example's type in all tenants. It panics if
// clientset lacks that type, which is a mistake in the glue.
func (r *Runtime) Informer(clientset any, example runtime.Object, resync time.Duration, fieldSelector string) cache.SharedIndexInformer {
	return r.InformerWithLabels(clientset, example, resync, fieldSelector, "")
}

// InformerWithLabels is Informer with a label selector too.
func (r *Runtime) InformerWithLabels(clientset any, example runtime.Object, resync time.Duration, fieldSelector, labelSelector string) cache.SharedIndexInformer {
	source, err := informers.FromClientset(clientset, example)
	if err != nil {
		panic(err)
	}
	scope, options := r.tenants, informers.Options{Mode: r.mode, Resync: resync}
	switch example.(type) {
	case *corev1.Secret:
		scope, options.Mode = r.secretUsers.scope, informers.Namespaced
	case *corev1.ConfigMap:
		scope, options.Mode = r.configMapUsers.scope, informers.Namespaced
	case *corev1.Event:
		// The API server keeps no cache of Events, so each watch reads all of its range in etcd.
		scope, options.Mode, options.AlsoNamespaces = r.eventUsers.scope, informers.Namespaced, workingNamespaces()
	default:
		if _, builtIn := clientset.(kubernetes.Interface); builtIn {
			options.AlsoNamespaces = workingNamespaces()
		}
	}
	// A logger runs on each node, and ignores the pods of the others.
	if node := os.Getenv("NODE_NAME"); r.config.Role == nswatch.RoleLogger && node != "" {
		fieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
	if _, isPod := example.(*corev1.Pod); isPod && r.config.Role == nswatch.RoleBuildermgr {
		labelSelector = leftoversOf[nswatch.RoleBuildermgr].selector
	}
	options.Tweak = func(list *metav1.ListOptions) { list.LabelSelector, list.FieldSelector = labelSelector, fieldSelector }

	informer := informers.New(scope, source, example, options)
	kind := reflect.TypeOf(example).Elem().Name()
	switch {
	case r.config.Role != nswatch.RoleExecutor:
	case kind == "Function":
		_, err = informer.AddEventHandler(r.mountHandler())
	case kind == "Environment":
		err = r.followOriginals(informer)
	}
	if err != nil {
		panic(fmt.Errorf("an informer that has not run refused a handler: %w", err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.informers = append(r.informers, informer)
	r.byKind[kind] = informer
	return informer
}

// Factory returns the factory of built-in resources for a label selector. The
// three executor types have the same one, and so share their caches.
func (r *Runtime) Factory(client kubernetes.Interface, labelSelector string, resync time.Duration) stock.SharedInformerFactory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.factories[labelSelector] == nil {
		r.factories[labelSelector] = informers.NewSharedInformerFactoryForNamespaces(client, r.tenants, informers.Options{
			Mode:           r.mode,
			Resync:         resync,
			AlsoNamespaces: workingNamespaces(),
			Tweak:          func(list *metav1.ListOptions) { list.LabelSelector = labelSelector },
		})
	}
	return r.factories[labelSelector]
}

// Cached returns shallow copies of all tenants' objects of a type, once its
// informer has synced.
func Cached[T any](ctx context.Context, r *Runtime) []T {
	informer := r.informerOf(reflect.TypeFor[T]().Name())
	if informer == nil || !waitUntil(ctx, informer.HasSynced) {
		return nil
	}
	objects := informer.GetStore().List()
	copies := make([]T, len(objects))
	for i, object := range objects {
		copies[i] = *object.(*T)
	}
	return copies
}

// Latest returns the cached object that has this one's type and name, if there is one.
func Latest[T metav1.Object](r *Runtime, object T) (latest T, cached bool) {
	found, cached, _ := r.informerOf(reflect.TypeFor[T]().Elem().Name()).GetStore().GetByKey(cache.MetaObjectToName(object).String())
	latest, _ = found.(T)
	return latest, cached
}

// OnTriggers adds a handler to the router's informer of HTTPTriggers.
func (r *Runtime) OnTriggers(handler cache.ResourceEventHandler) error {
	_, err := r.informerOf("HTTPTrigger").AddEventHandler(handler)
	return err
}

// BuilderPods returns one namespace's pods, so that no tenant's pod can pass
// for another's builder.
func (r *Runtime) BuilderPods(pods cache.SharedIndexInformer, namespace string) []any {
	// The only error is an unknown index, and ours always has this one.
	found, _ := pods.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	// Fission takes these for ready, and a tenant that returns has both kinds.
	found = slices.DeleteFunc(found, func(object any) bool {
		pod := object.(*corev1.Pod)
		return pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0
	})
	if len(found) == 0 {
		// A build waits for ever while there is no pod, but times out while there
		// is only a wrong one. One whose builder never comes should time out.
		return []any{&corev1.Pod{}}
	}
	return found
}

// WaitForCaches returns once every informer made so far has synced, or ctx ends.
func (r *Runtime) WaitForCaches(ctx context.Context) { waitUntil(ctx, r.cachesSynced) }

func (r *Runtime) cachesSynced() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := make(chan struct{})
	close(now)
	for _, factory := range r.factories {
		for _, synced := range factory.WaitForCacheSync(now) {
			if !synced {
				return false
			}
		}
	}
	unsynced := func(informer cache.SharedIndexInformer) bool { return !informer.HasSynced() }
	return len(r.informers) > 0 && !slices.ContainsFunc(r.informers, unsynced)
}

func (r *Runtime) informerOf(kind string) cache.SharedIndexInformer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKind[kind]
}

// waitUntil polls, as an informer offers nothing to wait on. It reports false if
// ctx ended first.
func waitUntil(ctx context.Context, condition func() bool) bool {
	for delay := time.Millisecond; !condition(); delay = min(delay+time.Millisecond, 50*time.Millisecond) {
		if !backoff.Sleep(ctx, delay) {
			return false
		}
	}
	return true
}
