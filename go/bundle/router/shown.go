package router

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// shown is the informer of HTTPTriggers that Fission gets. To it, a trigger that is not served does not exist.
type shown struct {
	cache.SharedIndexInformer
	// feeders run for as long as it does.
	feeders []func(context.Context)
	started atomic.Bool

	first     []runtime.Object
	listed    chan struct{}
	firstOnce sync.Once
	events    chan watch.Event
}

type oneListAndWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported tells client-go 0.35 and later to list.
func (oneListAndWatch) IsWatchListSemanticsUnSupported() bool { return true }

func newShown(feeders ...func(context.Context)) *shown {
	s := &shown{feeders: feeders, listed: make(chan struct{}), events: make(chan watch.Event)}
	s.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(
		oneListAndWatch{&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}}, nil,
		cache.SharedIndexInformerOptions{ObjectDescription: "served triggers", Indexers: cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}})
	return s
}

func (s *shown) Run(stop <-chan struct{}) { s.RunWithContext(wait.ContextForChannel(stop)) }

func (s *shown) RunWithContext(ctx context.Context) {
	var group wait.Group
	defer group.Wait()
	if !s.started.Swap(true) {
		for _, feeder := range s.feeders {
			group.StartWithContext(ctx, feeder)
		}
	}
	s.SharedIndexInformer.RunWithContext(ctx)
}

// list is called once, since the watch never ends.
func (s *shown) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	select {
	case <-s.listed:
		first := s.first
		s.first = nil
		return &metainternal.List{Items: first}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *shown) watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil {
		return nil, errors.New("the served triggers must be listed")
	}
	return watch.NewProxyWatcher(s.events), nil
}

// show takes adds only the first time.
func (s *shown) show(ctx context.Context, events []watch.Event) {
	s.firstOnce.Do(func() {
		for _, event := range events {
			s.first = append(s.first, event.Object)
		}
		events = nil
		close(s.listed)
	})
	for _, event := range events {
		select {
		case s.events <- event:
		case <-ctx.Done():
			return
		}
	}
}
