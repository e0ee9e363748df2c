package informers

import (
	"context"
	"fmt"
	"maps"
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
	scope   *Scope
	source  Source
	example runtime.Object
	also    []string
	mode    Mode
	// store is that of the informer on top.
	store     cache.Store
	transform cache.TransformFunc
	onError   cache.WatchErrorHandlerWithContext

	ctx   context.Context // set by run
	tasks wait.Group
	// synced is closed once the first namespaces' objects are in.
	synced chan struct{}
	// joined has a value if a namespace has joined since it was last read.
	joined chan struct{}

	// mu also guards the reader's state. Scope.mu is taken first.
	mu      sync.Mutex
	members map[string]struct{}
	// reader is nil until the first members are in. stopReader ends its feeds.
	reader     reader
	stopReader context.CancelFunc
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
	// holds reports whether the follower has a member's existing objects.
	holds(namespace string) bool
}

// reading is one reader's use of the follower.
type reading struct {
	*follower
	// ctx ends when another reader takes over.
	ctx    context.Context
	source Source
}

// entry keeps the identity apart from the object, which a transform may strip.
type entry struct {
	object  runtime.Object
	uid     types.UID
	version string
	// judged is the object as the API server sent it, if the scope's rules apply to it.
	judged  *item
	verdict *verdict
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
	return &follower{
		mode:    options.Mode,
		members: map[string]struct{}{},
		scope:   scope,
		source:  source,
		example: example,
		also:    slices.DeleteFunc(slices.Clone(options.AlsoNamespaces), func(name string) bool { return name == "" }),
		onError: cache.DefaultWatchErrorHandler,
		joined:  make(chan struct{}, 1),
		synced:  make(chan struct{}),
		objects: map[string]map[string]entry{},
	}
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
	if f.mode == Auto {
		f.readAsAllowed()
	} else {
		f.read(f.mode, nil)
	}
	<-ctx.Done()
}

// read starts a reader in place of the last. The objects stay, so handlers hear
// only of what has changed. refused may be nil: see feed.onRefusal.
func (f *follower) read(mode Mode, refused func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := reading{follower: f, source: f.source}
	if f.reader != nil {
		f.stopReader()
		// A cached list could be older than what the last reader has shown.
		r.source = f.source.tweaked(func(options *metav1.ListOptions) {
			if options.ResourceVersion == "0" {
				options.ResourceVersion = newest
			}
		})
	}
	r.ctx, f.stopReader = context.WithCancel(f.ctx)
	if mode == Namespaced {
		f.reader = newNamespacedReader(r)
	} else {
		f.reader = newClusterReader(r, refused)
	}
	for name := range f.members {
		f.reader.join(name)
	}
	f.reader.start()
}

func (f *follower) join(namespace string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.members[namespace] = struct{}{}
	if f.reader != nil {
		f.reader.join(namespace)
	}
	select {
	case f.joined <- struct{}{}:
	default:
	}
}

func (f *follower) leave(namespace string) {
	if slices.Contains(f.also, namespace) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, namespace)
	if f.reader != nil {
		f.reader.leave(namespace)
	}
	f.replace(namespace, nil)
}

func (f *follower) isSynced() bool {
	select {
	case <-f.synced:
		return true
	default:
		return false
	}
}

// markSynced is called under mu.
func (f *follower) markSynced() {
	if !f.isSynced() {
		close(f.synced)
	}
}

// stored reports whether a member's existing objects have reached the store.
func (f *follower) stored(namespace string) bool {
	f.mu.Lock()
	held := f.reader != nil && f.reader.holds(namespace)
	entries := slices.Collect(maps.Values(f.objects[namespace]))
	f.mu.Unlock()
	return held && !slices.ContainsFunc(entries, func(e entry) bool {
		// The very object, since one of that name may be left from the tenant's last stay.
		object, _, _ := f.store.Get(e.object)
		return (object == any(e.object)) == e.verdict.hides()
	})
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
	case old.uid != next.uid:
		// Deleted and made again while nobody watched.
		f.remove(namespace, name, old.object)
		old = entry{}
	case old.version == next.version && next.version != "":
		return
	}
	if f.scope.rules.appliesTo(it.raw) {
		judged := it
		if f.transform != nil {
			judged, _ = toItem(it.raw.DeepCopyObject()) // A transform may edit the object in place.
		}
		next.judged, next.verdict = &judged, f.scope.rules.judge(judged, old.verdict)
	}
	next.object = f.transformed(it.raw)
	f.put(namespace, name, next)
}

// put records an entry, and emits what that changes for handlers.
func (f *follower) put(namespace, name string, next entry) {
	old, known := f.objects[namespace][name]
	if f.objects[namespace] == nil {
		f.objects[namespace] = map[string]entry{}
	}
	f.objects[namespace][name] = next
	switch was, is := known && !old.verdict.hides(), !next.verdict.hides(); {
	case was && is:
		f.out.push(watch.Modified, next.object)
	case was:
		f.out.push(watch.Deleted, old.object)
	case is:
		f.out.push(watch.Added, next.object)
	}
}

// judgeAgain follows a change of the rules.
func (f *follower) judgeAgain(namespace string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, held := range f.objects[namespace] {
		if held.judged == nil {
			return // An informer has one kind.
		}
		hidden := held.verdict.hides()
		if held.verdict = f.scope.rules.judge(*held.judged, held.verdict); held.verdict.hides() == hidden {
			f.objects[namespace][name] = held
		} else {
			f.put(namespace, name, held)
		}
	}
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
	if !f.objects[namespace][name].verdict.hides() {
		f.out.push(watch.Deleted, last)
	}
	delete(f.objects[namespace], name)
	if len(f.objects[namespace]) == 0 {
		delete(f.objects, namespace)
	}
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
