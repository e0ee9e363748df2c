package bundle

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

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

// Selectors narrow what an informer reads.
type Selectors struct{ Label, Field string }

// SelectorsOf takes parsed selectors, either of which may be nil.
func SelectorsOf(label labels.Selector, field fields.Selector) (only Selectors) {
	if label != nil {
		only.Label = label.String()
	}
	if field != nil {
		only.Field = field.String()
	}
	return only
}

// InformerSpec is what an informer will read.
type InformerSpec struct {
	Kind  string
	Scope *informers.Scope
	Selectors
	informers.Options
	Delivery Delivery
	// Wrap, if set, returns the informer that the role sees in place of the one that reads.
	Wrap func(cache.SharedIndexInformer) cache.SharedIndexInformer
}

// Informer returns a new informer of example's type in all tenants. It panics if
// clientset lacks that type, which is a mistake in the glue.
func (r *Runtime) Informer(clientset any, example runtime.Object, resync time.Duration, only Selectors) cache.SharedIndexInformer {
	source, err := informers.FromClientset(clientset, example)
	if err != nil {
		panic(err)
	}
	spec := InformerSpec{Kind: reflect.TypeOf(example).Elem().Name(), Scope: r.Tenants, Selectors: only, Options: informers.Options{Mode: r.Mode, Resync: resync}}
	if _, builtIn := clientset.(kubernetes.Interface); builtIn {
		spec.AlsoNamespaces = WorkingNamespaces()
	}
	for _, hooks := range r.hooks {
		if hooks.Shape != nil {
			hooks.Shape(&spec)
		}
	}
	spec.Tweak = func(list *metav1.ListOptions) { list.LabelSelector, list.FieldSelector = spec.Label, spec.Field }
	informer := informers.New(spec.Scope, source, example, spec.Options)
	if spec.Wrap != nil {
		informer = spec.Wrap(informer)
	}
	informer = containedInformer{informer, r, spec.Kind, spec.Delivery}
	for _, hooks := range r.hooks {
		if add := hooks.Handlers[spec.Kind]; add != nil {
			if err := add(informer); err != nil {
				panic(fmt.Errorf("an informer that has not run refused a handler: %w", err))
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.informers = append(r.informers, informer)
	r.byKind[spec.Kind] = informer
	return informer
}

// NewInformerFunc is the type of controller-runtime's cache.Options.NewInformer.
type NewInformerFunc = func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer

// NewInformer returns Informer for controller-runtime, which keeps its selectors to itself.
// A type that none of the clientsets has, such as a fork's own, is read from all namespaces.
func (r *Runtime) NewInformer(only map[reflect.Type]Selectors, clientsets ...any) NewInformerFunc {
	return func(all cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		for _, clientset := range clientsets {
			if _, err := informers.FromClientset(clientset, example); err == nil {
				return r.Informer(clientset, example, resync, only[reflect.TypeOf(example)])
			}
		}
		return cache.NewSharedIndexInformer(all, example, resync, indexers)
	}
}

// Factory returns the factory of built-in resources for a label selector. The
// three executor types have the same one, and so share their caches.
func (r *Runtime) Factory(client kubernetes.Interface, labelSelector string, resync time.Duration) stock.SharedInformerFactory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.factories[labelSelector] == nil {
		r.factories[labelSelector] = informers.NewSharedInformerFactoryForNamespaces(client, r.Tenants, informers.Options{
			Mode:           r.Mode,
			Resync:         resync,
			AlsoNamespaces: WorkingNamespaces(),
			Tweak:          func(list *metav1.ListOptions) { list.LabelSelector = labelSelector },
		})
		// The pool manager reads both, so they cost nothing more.
		r.byKind["Pod"] = r.factories[labelSelector].Core().V1().Pods().Informer()
		r.byKind["ReplicaSet"] = r.factories[labelSelector].Apps().V1().ReplicaSets().Informer()
	}
	return r.factories[labelSelector]
}

// Cached returns shallow copies of all tenants' objects of a type, once its
// informer has synced.
func Cached[T any](ctx context.Context, r *Runtime) []T {
	informer := r.InformerOf(reflect.TypeFor[T]().Name())
	if informer == nil || !backoff.Until(ctx, informer.HasSynced) {
		return nil
	}
	objects := informer.GetStore().List()
	copies := make([]T, len(objects))
	for i, object := range objects {
		copies[i] = *object.(*T)
	}
	return copies
}

// Lookup returns the cached object of a kind, if the role serves it.
func (r *Runtime) Lookup(kind string, name cache.ObjectName) (object any, served bool) {
	if informer := r.InformerOf(kind); informer != nil {
		// A store in memory never fails.
		object, served, _ = informer.GetStore().GetByKey(name.String())
	}
	return object, served
}

// Keys returns the keys of a tenant's cached objects of a kind.
func (r *Runtime) Keys(kind, namespace string) (keys []string) {
	if informer := r.InformerOf(kind); informer != nil {
		// The only error is an unknown index, and ours always have this one.
		keys, _ = informer.GetIndexer().IndexKeys(cache.NamespaceIndex, namespace)
	}
	return keys
}

// In returns a tenant's cached objects of a kind, which must not be changed.
func In[T any](r *Runtime, kind, namespace string) (objects []T) {
	if informer := r.InformerOf(kind); informer != nil {
		found, _ := informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
		for _, object := range found {
			objects = append(objects, object.(T))
		}
	}
	return objects
}

// InformerOf returns the role's latest informer of a kind, or nil.
func (r *Runtime) InformerOf(kind string) cache.SharedIndexInformer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKind[kind]
}

// WaitForCaches returns once every informer made so far has synced, or ctx ends.
func (r *Runtime) WaitForCaches(ctx context.Context) { backoff.Until(ctx, r.cachesSynced) }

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
