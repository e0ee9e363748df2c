package informers

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

// namespacedReader runs one reflector for each namespace in scope.
type namespacedReader struct {
	*follower
	stops map[string]context.CancelFunc
	// awaited holds the first namespaces that have not answered. It is nil once synced.
	awaited map[string]struct{}
	started bool
}

func newNamespacedReader(f *follower) *namespacedReader {
	return &namespacedReader{follower: f, stops: map[string]context.CancelFunc{}, awaited: map[string]struct{}{}}
}

func (r *namespacedReader) start() {
	r.started = true
	r.stopAwaiting("")
}

func (r *namespacedReader) join(namespace string) {
	if r.stops[namespace] != nil {
		return
	}
	if !r.started {
		r.awaited[namespace] = struct{}{}
	}
	ctx, stop := context.WithCancel(r.ctx)
	r.stops[namespace] = stop
	// A source that ignores its namespace must not widen the scope.
	foreign := func(it item) bool { return it.GetNamespace() != namespace }
	d := &feed{
		follower: r.follower,
		ctx:      ctx,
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
	r.tasks.Start(func() { d.run(namespace, r.scope.retryBudget) })
}

// leave must end the watch itself: one that is open outlives its RoleBinding,
// and even its namespace.
func (r *namespacedReader) leave(namespace string) {
	r.stops[namespace]()
	delete(r.stops, namespace)
	r.stopAwaiting(namespace)
}

func (r *namespacedReader) stopAwaiting(namespace string) {
	delete(r.awaited, namespace)
	if r.started && r.awaited != nil && len(r.awaited) == 0 {
		r.awaited = nil
		close(r.synced)
	}
}
