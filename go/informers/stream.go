package informers

import (
	"context"
	"sync"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// newMergedStream shows a follower as one list and one endless watch. The
// informer on top thus never relists, and so never invents a tombstone.
func newMergedStream(f *follower) cache.ListerWatcher {
	return derivedListWatch{
		ListWatch:    &cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch},
		cannotStream: true,
	}
}

// restart waits for the first objects, returns all that there are, and queues
// every later event.
func (f *follower) restart(ctx context.Context) (objects []runtime.Object, _ error) {
	for _, step := range []<-chan struct{}{f.scope.complete, f.synced} {
		select {
		case <-step:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if err := f.scope.Err(); err != nil {
			return nil, err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, namespace := range f.objects {
		for _, held := range namespace {
			if !held.verdict.hides() {
				objects = append(objects, held.object)
			}
		}
	}
	f.out = &eventQueue{wake: make(chan struct{}, 1)}
	return objects, nil
}

func (f *follower) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	objects, err := f.restart(ctx)
	return &metainternal.List{Items: objects}, err
}

func (f *follower) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	var first []watch.Event
	// client-go 0.34 knows no opt-out from streaming lists.
	if options.SendInitialEvents != nil {
		objects, err := f.restart(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			first = append(first, watch.Event{Type: watch.Added, Object: object})
		}
		end := metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
		first = append(first, watch.Event{Type: watch.Bookmark, Object: &metav1.PartialObjectMetadata{ObjectMeta: end}})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	events := make(chan watch.Event)
	stream := watch.NewProxyWatcher(events)
	go f.out.drain(first, events, stream.StopChan())
	return stream, nil
}

// eventQueue is unbounded, like the informer's own queue, so push never blocks.
type eventQueue struct {
	wake   chan struct{}
	mu     sync.Mutex
	events []watch.Event
}

func (q *eventQueue) push(kind watch.EventType, object runtime.Object) {
	if q == nil {
		return
	}
	q.mu.Lock()
	q.events = append(q.events, watch.Event{Type: kind, Object: object})
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *eventQueue) drain(batch []watch.Event, to chan<- watch.Event, stop <-chan struct{}) {
	defer close(to)
	for {
		for _, event := range batch {
			select {
			case to <- event:
			case <-stop:
				return
			}
		}
		select {
		case <-q.wake:
		case <-stop:
			return
		}
		q.mu.Lock()
		batch, q.events = q.events, nil
		q.mu.Unlock()
	}
}
