package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch/internal/backoff"
)

const (
	// The first in line looks for a pod this often, and each of the others at the quota.
	podPoll   = 10 * time.Millisecond
	quotaPoll = 250 * time.Millisecond
)

// podLines has the cold starts that wait for a pod of each environment, in order.
type podLines struct {
	mu      sync.Mutex
	waiting map[types.UID][]*waiter
}

type waiter struct {
	// An environment has a pool, and so a queue, for each image.
	queue   workqueue.TypedInterface[string]
	isFirst chan struct{}
}

func (l *podLines) join(environment types.UID, queue workqueue.TypedInterface[string]) (own *waiter, leave func()) {
	own = &waiter{queue, make(chan struct{})}
	sharesQueue := func(other *waiter) bool { return other.queue == queue }
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.waiting[environment], sharesQueue) {
		close(own.isFirst)
	}
	l.waiting[environment] = append(l.waiting[environment], own)
	return own, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		line := l.waiting[environment]
		wasFirst := line[slices.IndexFunc(line, sharesQueue)] == own
		line = slices.DeleteFunc(line, func(other *waiter) bool { return other == own })
		if next := slices.IndexFunc(line, sharesQueue); wasFirst && next >= 0 {
			close(line[next].isFirst)
		}
		if l.waiting[environment] = line; len(line) == 0 {
			delete(l.waiting, environment)
		}
	}
}

func (l *podLines) ahead(environment types.UID, own *waiter) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Index(l.waiting[environment], own)
}

// NextPod takes the place of Get on a pool's queue of pods. That cannot be cancelled, and Fission looks
// at a pod that is still starting at doubling intervals. It gives up if the quota admits no pod for this call.
func (e *Executor) NextPod(ctx context.Context, environment metav1.Object, queue workqueue.TypedInterface[string], isReady func(*corev1.Pod) bool) (key string, givesUp bool) {
	own, leave := e.lines.join(environment.GetUID(), queue)
	defer leave()
	for nextCheck := time.Now(); ctx.Err() == nil && !queue.ShuttingDown(); {
		select {
		case <-own.isFirst:
			if key, found := e.takePod(queue, isReady); found {
				return key, false
			}
			backoff.Sleep(ctx, podPoll)
		case <-time.After(quotaPoll):
		case <-ctx.Done():
		}
		if time.Now().After(nextCheck) {
			nextCheck = time.Now().Add(quotaPoll)
			e.checkQuota(ctx, environment.GetNamespace(), environmentLabel, environment.GetUID(), e.lines.ahead(environment.GetUID(), own))
		}
	}
	return "", true
}

// takePod leaves the pods that are starting in the queue. Only one goroutine takes from it, so Get does not wait.
func (e *Executor) takePod(queue workqueue.TypedInterface[string], isReady func(*corev1.Pod) bool) (key string, found bool) {
	for range queue.Len() {
		key, isShutDown := queue.Get()
		if isShutDown {
			break
		}
		name, _ := cache.ParseObjectName(key) // Fission reports a bad one.
		cached, _ := e.Lookup("Pod", name)
		pod, isKnown := cached.(*corev1.Pod)
		if !isKnown || isReady(pod) {
			return key, true
		}
		if queue.Done(key); isLive(pod) {
			queue.Add(key)
		}
	}
	return "", false
}
