package informers

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// follower holds the objects in scope, and turns each change of them, or of the
// scope, into one ordered stream of events. Its reader fills it.
type follower struct {
	scope     *Scope
	source    Source
	example   runtime.Object
	also      []string
	reader    reader
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext

	ctx   context.Context // set by run
	tasks wait.Group
	// synced is closed once the first namespaces' objects are in.
	synced chan struct{}

	// mu also guards the reader's state. Scope.mu is taken first.
	mu sync.Mutex
	// objects is keyed by namespace, then name. An empty namespace has no entry.
	objects map[string]map[string]entry
	// out is nil until the informer has listed.
	out *eventQueue
}

// reader is one Mode. Its methods are called under follower.mu, and do not block.
type reader interface {
	// start is called once, after the joins of the first namespaces.
	start()
	join(namespace string)
	leave(namespace string)
}

// entry keeps the identity apart from the object, which a transform may strip.
type entry struct {
	object  runtime.Object
	uid     types.UID
	version string
}

// item is an object as the API server sent it.
type item struct {
	metav1.Object
	raw runtime.Object
}

func toItem(object any) (item, error) {
	raw, ok := object.(runtime.Object)
	if !ok {
		return item{}, fmt.Errorf("%T is not a Kubernetes object", object)
	}
	accessor, err := meta.Accessor(raw)
	return item{accessor, raw}, err
}

func newFollower(scope *Scope, source Source, example runtime.Object, options Options) *follower {
	f := &follower{
		scope:   scope,
		source:  source,
		example: example,
		also:    slices.DeleteFunc(slices.Clone(options.AlsoNamespaces), func(name string) bool { return name == "" }),
		onError: cache.DefaultWatchErrorHandler,
		synced:  make(chan struct{}),
		objects: map[string]map[string]entry{},
	}
	if options.Mode == Namespaced {
		f.reader = newNamespacedReader(f)
	} else {
		f.reader = newClusterReader(f)
	}
	return f
}

func (f *follower) run(ctx context.Context) {
	select {
	case <-f.scope.complete:
	case <-ctx.Done():
		return
	}
	if f.scope.err != nil {
		return
	}
	f.ctx = ctx
	defer f.tasks.Wait()
	defer f.scope.attach(f)()

	for _, name := range f.also {
		f.join(name)
	}
	f.mu.Lock()
	f.reader.start()
	f.mu.Unlock()
	<-ctx.Done()
}

func (f *follower) join(namespace string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reader.join(namespace)
}

func (f *follower) leave(namespace string) {
	if slices.Contains(f.also, namespace) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reader.leave(namespace)
	f.replace(namespace, nil)
}

// apply records one watch event.
func (f *follower) apply(kind watch.EventType, it item) {
	namespace, name := it.GetNamespace(), it.GetName()
	old, known := f.objects[namespace][name]
	if kind == watch.Deleted {
		if known {
			f.remove(namespace, name, f.transformed(it.raw))
		}
		return
	}
	next := entry{uid: it.GetUID(), version: it.GetResourceVersion()}
	switch {
	case !known:
		kind = watch.Added
	case old.uid != next.uid:
		// Deleted and made again while nobody watched.
		f.remove(namespace, name, old.object)
		kind = watch.Added
	case old.version == next.version && next.version != "":
		return
	default:
		kind = watch.Modified
	}
	next.object = f.transformed(it.raw)
	if f.objects[namespace] == nil {
		f.objects[namespace] = map[string]entry{}
	}
	f.objects[namespace][name] = next
	f.out.push(kind, next.object)
}

// replace makes items the content of a namespace, and emits the difference.
func (f *follower) replace(namespace string, items []item) {
	if held := f.objects[namespace]; len(held) > 0 {
		listed := make(map[string]bool, len(items))
		for _, it := range items {
			listed[it.GetName()] = true
		}
		for name, old := range held {
			if !listed[name] {
				f.remove(namespace, name, old.object)
			}
		}
	}
	for _, it := range items {
		f.apply(watch.Added, it)
	}
}

func (f *follower) remove(namespace, name string, last runtime.Object) {
	delete(f.objects[namespace], name)
	if len(f.objects[namespace]) == 0 {
		delete(f.objects, namespace)
	}
	f.out.push(watch.Deleted, last)
}

func (f *follower) transformed(object runtime.Object) runtime.Object {
	if f.transform == nil {
		return object
	}
	result, err := f.transform(object)
	if err == nil {
		var it item
		if it, err = toItem(result); err == nil {
			return it.raw
		}
	}
	utilruntime.HandleErrorWithContext(f.ctx, err, "Transform failed; keeping the object as it is")
	return object
}
