package informers

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	// The first retries are quick, because authorization lags a new RoleBinding
	// by milliseconds. A reflector alone would wait a second.
	firstRetry   = 10 * time.Millisecond
	longestRetry = 10 * time.Second
	// A refused connection costs the server nothing, so its return is seen soon.
	longestRedial = time.Second
	// patience is how long a failure may be put down to that lag.
	patience = time.Second
)

// feed is the store of a reflector. It passes each change on under follower.mu.
type feed struct {
	follower *follower
	// ctx ends under follower.mu, so a stopped feed passes nothing more on.
	ctx     context.Context
	onEvent func(watch.EventType, item)
	onList  func(items []item, version string)
	// onLastingError hears of each failure once they have lasted longer than patience.
	onLastingError func(error)
}

func (d *feed) Add(object any) error    { return d.event(watch.Added, object) }
func (d *feed) Update(object any) error { return d.event(watch.Modified, object) }
func (d *feed) Delete(object any) error { return d.event(watch.Deleted, object) }
func (d *feed) Resync() error           { return nil }

func (d *feed) event(kind watch.EventType, object any) error {
	it, err := toItem(object)
	if err == nil {
		d.locked(func() { d.onEvent(kind, it) })
	}
	return err
}

func (d *feed) Replace(objects []any, version string) error {
	items := make([]item, len(objects))
	for i, object := range objects {
		var err error
		if items[i], err = toItem(object); err != nil {
			return err
		}
	}
	d.locked(func() { d.onList(items, version) })
	return nil
}

func (d *feed) locked(step func()) {
	d.follower.mu.Lock()
	defer d.follower.mu.Unlock()
	if d.ctx.Err() == nil {
		step()
	}
}

func (d *feed) reflector(namespace string) *cache.Reflector {
	name := "tenants in all namespaces"
	if namespace != metav1.NamespaceAll {
		name = fmt.Sprintf("tenant %s", namespace)
	}
	// A resync does nothing here. With none, client-go 0.34 waits on a global
	// channel, which stops the clock of testing/synctest.
	options := cache.ReflectorOptions{Name: name, ResyncPeriod: 24 * time.Hour}
	return cache.NewReflectorWithOptions(redialing(d.follower.source(namespace)), d.follower.example, d, options)
}

// run lists and watches a namespace until the feed's context ends.
func (d *feed) run(namespace string) {
	reflector := d.reflector(namespace)
	retry := newBackoff(longestRetry)
	for {
		began := time.Now()
		err := reflector.ListAndWatchWithContext(d.ctx)
		if time.Since(began) > longestRetry {
			retry = newBackoff(longestRetry)
		}
		if err != nil && d.ctx.Err() == nil && retry.outOfPatience() {
			d.follower.onError(d.ctx, reflector, err)
			if d.onLastingError != nil {
				d.locked(func() { d.onLastingError(err) })
			}
		}
		if !retry.sleep(d.ctx) {
			return
		}
	}
}

// redialing resumes a watch as soon as the API server is back. A reflector's
// own backoff grows to a minute.
func redialing(base cache.ListerWatcher) cache.ListerWatcher {
	inner := cache.ToListerWatcherWithContext(base)
	return listWatch(base, inner.ListWithContext, func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		for retry := newBackoff(longestRedial); ; {
			stream, err := inner.WatchWithContext(ctx, options)
			if !utilnet.IsConnectionRefused(err) || !retry.sleep(ctx) {
				return stream, err
			}
		}
	})
}

type backoff struct {
	since         time.Time
	next, longest time.Duration
}

func newBackoff(longest time.Duration) *backoff {
	return &backoff{since: time.Now(), next: firstRetry, longest: longest}
}

func (b *backoff) outOfPatience() bool { return time.Since(b.since) > patience }

// sleep reports false if ctx ended first.
func (b *backoff) sleep(ctx context.Context) bool {
	delay := wait.Jitter(b.next, 0.5)
	b.next = min(2*b.next, b.longest)
	select {
	case <-time.After(delay):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
