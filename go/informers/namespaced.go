package informers

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// namespacedReader runs one reflector for each namespace in scope.
type namespacedReader struct {
	reading
	feeds map[string]stoppableFeed
	// awaited holds the first namespaces that have not answered.
	awaited map[string]struct{}
	started bool
}

type stoppableFeed struct {
	*feed
	stop context.CancelFunc
}

func newNamespacedReader(of reading) *namespacedReader {
	return &namespacedReader{reading: of, feeds: map[string]stoppableFeed{}, awaited: map[string]struct{}{}}
}

func (r *namespacedReader) start() {
	r.started = true
	r.stopAwaiting("")
}

func (r *namespacedReader) join(namespace string) {
	if _, known := r.feeds[namespace]; known {
		return
	}
	if !r.started {
		r.awaited[namespace] = struct{}{}
	}
	ctx, stop := context.WithCancel(r.ctx)
	// A source that ignores its namespace must not widen the scope.
	foreign := func(it item) bool { return it.GetNamespace() != namespace }
	d := &feed{
		reading: r.reading,
		ctx:     ctx,
		onEvent: func(kind watch.EventType, it item) {
			if !foreign(it) {
				r.apply(kind, it)
			}
		},
		onList: func(items []item, _ string) {
			r.replace(namespace, slices.DeleteFunc(items, foreign))
			r.stopAwaiting(namespace)
		},
		onLastingError: func(err error) {
			if apierrors.IsForbidden(err) {
				r.stopAwaiting(namespace)
			}
		},
	}
	r.feeds[namespace] = stoppableFeed{d, stop}
	r.tasks.Start(func() { d.run(namespace, r.scope.retryBudget) })
}

// leave must end the watch itself: one that is open outlives its RoleBinding,
// and even its namespace.
func (r *namespacedReader) leave(namespace string) {
	r.feeds[namespace].stop()
	delete(r.feeds, namespace)
	r.stopAwaiting(namespace)
}

func (r *namespacedReader) holds(namespace string) bool {
	d, known := r.feeds[namespace]
	return known && d.listed
}

func (r *namespacedReader) stopAwaiting(namespace string) {
	delete(r.awaited, namespace)
	if r.started && len(r.awaited) == 0 {
		r.markSynced()
	}
}
