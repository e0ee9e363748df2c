package informers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// Mode is how an informer reads.
type Mode int

// The modes. More may follow.
const (
	// Cluster keeps one watch on all namespaces, and drops what is outside the
	// scope. It needs list and watch cluster-wide.
	Cluster Mode = iota
	// Namespaced keeps one watch per namespace, and needs rights only in those.
	Namespaced
	// Auto reads in Cluster mode while the API server allows that, and otherwise in
	// Namespaced mode. Handlers hear nothing of a change of mode.
	Auto
)

// Options configures an informer. The zero value reads in Cluster mode.
type Options struct {
	Mode Mode
	// Resync is the default resync period of handlers. Default: never.
	Resync time.Duration
	// Indexers are added to the index by namespace, which is always there.
	Indexers cache.Indexers
	// Tweak edits every list and watch request, to add a selector for instance.
	Tweak func(*metav1.ListOptions)
	// AlsoNamespaces are followed whether or not they are in the scope.
	AlsoNamespaces []string
}

// New returns an informer of the objects that source has in scope. example is an
// empty object of their type. In Cluster mode, objects that have no namespace
// are always in scope.
//
// HasSynced turns true once the objects of the scope's first namespaces are in.
// In Namespaced mode it stops waiting for one that has been forbidden for a
// second; that one is retried, and its objects arrive as adds once it is allowed.
func New(scope *Scope, source Source, example runtime.Object, options Options) cache.SharedIndexInformer {
	indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	maps.Copy(indexers, options.Indexers)
	f := newFollower(scope, source.tweaked(options.Tweak), example, options)
	// No example object: the follower has checked the type, and a transform may change it.
	inner := cache.NewSharedIndexInformerWithOptions(newMergedStream(f), nil, cache.SharedIndexInformerOptions{
		ResyncPeriod:      options.Resync,
		Indexers:          indexers,
		ObjectDescription: fmt.Sprintf("%T", example),
	})
	f.store = inner.GetStore()
	return &informer{SharedIndexInformer: inner, follower: f}
}

// NewInformer is New in Cluster mode, in the shape of controller-runtime's
// cache.Options.NewInformer. all lists and watches every namespace.
func (s *Scope) NewInformer(all cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	source := func(namespace string) cache.ListerWatcher {
		if namespace == metav1.NamespaceAll {
			return all
		}
		return tweak(all, func(options *metav1.ListOptions) {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.namespace", namespace).String()
		})
	}
	return New(s, source, example, Options{Resync: resync, Indexers: indexers})
}

// informer is a stock informer that reads a follower in place of an API server.
// Embedding keeps it a SharedIndexInformer as that interface grows.
type informer struct {
	cache.SharedIndexInformer
	follower *follower
	started  atomic.Bool
}

var errStarted = errors.New("informer has already started")

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	var group wait.Group
	defer group.Wait()
	if !i.started.Swap(true) {
		group.StartWithContext(ctx, i.follower.run)
	}
	i.SharedIndexInformer.RunWithContext(ctx)
}

// SetTransform hands the transform to the follower, so that it and the store
// share one transformed copy of each object.
func (i *informer) SetTransform(transform cache.TransformFunc) error {
	if i.started.Load() {
		return errStarted
	}
	i.follower.transform = transform
	return nil
}

func (i *informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

func (i *informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	if i.started.Load() {
		return errStarted
	}
	i.follower.onError = handler
	return i.SharedIndexInformer.SetWatchErrorHandlerWithContext(handler)
}
