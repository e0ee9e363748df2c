package informers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"nswatch/internal/backoff"
)

// A refused connection costs the server nothing, so its return is seen soon.
const longestRedial = time.Second

// feed is the store of a reflector. It passes each change on under follower.mu.
type feed struct {
	reading reading
	// ctx ends under follower.mu, so a stopped feed passes nothing more on.
	ctx     context.Context
	onEvent func(watch.EventType, item)
	onList  func(items []item, version string)
	// onLastingError hears of each failure once they have lasted longer than patience.
	onLastingError func(error)
	// onRefusal, if set, ends the feed at a 403: the first before the follower has
	// synced, and afterwards one that has lasted.
	onRefusal func()

	// follower.mu guards these, which say how far the present try has come.
	listed, watching bool

	// A reflector lists and opens its watches in the goroutine of run, which owns these.
	retries *retries
	// opened is when this try's first watch was opened.
	opened time.Time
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
	d.retries.refund()
	d.locked(func() {
		d.listed = true
		d.onList(items, version)
	})
	return nil
}

func (d *feed) locked(step func()) {
	d.reading.mu.Lock()
	defer d.reading.mu.Unlock()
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
	return cache.NewReflectorWithOptions(d.redialing(d.reading.source(namespace)), d.reading.example, d, options)
}

// run lists and watches a namespace until the feed's context ends.
func (d *feed) run(namespace string, budget chan struct{}) {
	reflector := d.reflector(namespace)
	d.retries = newRetries(budget)
	var refusedSince time.Time
	for {
		d.opened = time.Time{}
		err := reflector.ListAndWatchWithContext(d.ctx)
		d.locked(func() { d.listed, d.watching = false, false })
		if worked := !d.opened.IsZero() && time.Since(d.opened) > longestRetry; worked {
			d.retries, refusedSince = newRetries(budget), time.Time{}
		}
		if !apierrors.IsForbidden(err) || d.onRefusal == nil {
			refusedSince = time.Time{}
		} else if refusedSince = cmp.Or(refusedSince, time.Now()); !d.reading.isSynced() || time.Since(refusedSince) > refusalPatience {
			d.onRefusal()
			return
		}
		if err != nil && d.ctx.Err() == nil && d.retries.outOfPatience() {
			d.reading.onError(d.ctx, reflector, err)
			if d.onLastingError != nil {
				d.locked(func() { d.onLastingError(err) })
			}
		}
		if !d.retries.wait(d.ctx, err) {
			return
		}
	}
}

// redialing resumes a watch as soon as the API server is back, or has time. A
// reflector's own backoff grows to a minute, and ignores Retry-After.
func (d *feed) redialing(base cache.ListerWatcher) cache.ListerWatcher {
	inner := cache.ToListerWatcherWithContext(base)
	return listWatch(base, inner.ListWithContext, func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		d.locked(func() { d.watching = false })
		redial, busy := backoff.New(firstRetry, longestRedial), backoff.New(time.Second, longestRetry)
		for {
			stream, err := inner.WatchWithContext(ctx, options)
			switch {
			case utilnet.IsConnectionRefused(err) && redial.Wait(ctx, err):
			case apierrors.IsTooManyRequests(err) && busy.Wait(ctx, err):
			default:
				if err == nil {
					d.opened = cmp.Or(d.opened, time.Now())
					d.locked(func() { d.watching = true })
				}
				return stream, err
			}
		}
	})
}
